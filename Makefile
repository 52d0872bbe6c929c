PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
READY := .venv/.ready
PEERS := .venv/peers/.ready
DOCS := .venv/docs/.ready

.PHONY: demo test soak lint docs reference bench bytecode peers

demo: $(INSTALLED)
	$(BIN)/longhold demo

test: $(READY) $(PEERS) bytecode
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

soak: $(READY) bytecode
	$(BIN)/pytest -q -s --no-skips tests/hazards/test_soak.py -o faulthandler_timeout=0 \
		--soak-kills 1000 --soak-jobs 2000 --soak-users 12 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(DOCS)
	NO_MKDOCS_2_WARNING=1 .venv/docs/bin/mkdocs build
	@echo "To read and search the manual, run: $(PYTHON) -m http.server --bind 127.0.0.1 --directory build/docs 8001"

# Rewrites the pages in docs/ that are generated from the code.
reference: $(READY)
	$(BIN)/python -m docgen

bench: $(READY) $(PEERS) bytecode
	$(BIN)/python -m benchmarks $(ARGS)

# As an installed package has it. With PYTHONDONTWRITEBYTECODE set, every process would compile the source.
bytecode: $(READY)
	$(BIN)/python -m compileall -q src

peers: $(PEERS)

$(INSTALLED): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("longhold needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c requirements-dev.txt -e .
	touch $@

# pip compiles pyfuse3, which needs the FUSE headers. Without them, the tests of the mount are skipped.
$(READY): $(INSTALLED)
	{ pkg-config --exists fuse3 2>/dev/null && cat requirements-dev.txt || grep -v '^pyfuse3=' requirements-dev.txt; } \
		| $(BIN)/pip install --quiet --disable-pip-version-check -r /dev/stdin
	touch $@

$(PEERS): requirements-peers.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --disable-pip-version-check -r requirements-peers.txt
	touch $@

$(DOCS): requirements-docs.txt
	$(PYTHON) -m venv .venv/docs
	.venv/docs/bin/pip install --quiet --disable-pip-version-check -r requirements-docs.txt
	touch $@
