"""The one path for the bytes of packs. No other package reads or writes them.

content        `ContentRef`: where the bytes of a file are
builder        `PackBuilder` writes a new pack; `repack` uses it to write a pack's successor
reader         `PackReader` gives checked bytes from the best copy; `streaming` adds rules for downloads
copy_reader    reads files from one copy, and decides what counts as damage
checking       reads a whole copy back, for `verify` and before another copy is removed
copier         `copy_object` copies a pack to a store; `bundle_content` does the same for tape bundles
copy_states    the only writer of a copy's state
pack_object    the only caller of a store for a pack; `encoded_pack` does that with compression or encryption
nlds_reader    reads imported files that are still in NLDS, with `nlds_checksums` and `nlds_recall`
"""
