PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PEERS := .venv/peers/.ready

.PHONY: demo test soak lint bench bytecode peers

demo: $(READY)
	$(BIN)/longhold demo

test: $(READY) $(PEERS) bytecode
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

soak: $(READY) bytecode
	$(BIN)/pytest -q -s --no-skips tests/hazards/test_soak.py -o faulthandler_timeout=0 --soak-kills 500 $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(PEERS) bytecode
	$(BIN)/python -m benchmarks $(ARGS)

# As an installed package has it. With PYTHONDONTWRITEBYTECODE set, every process would compile the source.
bytecode: $(READY)
	$(BIN)/python -m compileall -q src

peers: $(PEERS)

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("longhold needs Python 3.11 or later: make PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e .
	touch $@

$(PEERS): requirements-peers.txt
	$(PYTHON) -m venv .venv/peers
	.venv/peers/bin/pip install --quiet --disable-pip-version-check -r requirements-peers.txt
	touch $@
