import hashlib
import zlib

import pytest

from longhold.format.checksums import PackCheck
from longhold.format.index import decode_index
from longhold.format.writer import PackWriter
from longhold.model import Entry
from tests.support.promises import check_with_outside_tools
from tests.support.trees import noise


def save(folder, chunks):
    (folder / "packs/ab").mkdir(parents=True)
    (folder / "packs/ab/ab.tar").write_bytes(content := b"".join(chunks))
    return content


def test_a_file_that_breaks_off_is_padded_and_void_and_the_rest_of_the_pack_stands(tmp_path):
    def breaking():
        yield b"half"
        raise OSError("gone")

    writer, chunks = PackWriter("ab", {}), []
    with pytest.raises(OSError, match="gone"):
        chunks.extend(writer.stream(Entry(b"/torn", "file", 1000), breaking()))
    writer.add(after := Entry(b"/after", "file", 5), b"whole")
    content = save(tmp_path, [*chunks, *writer.close()])
    pack = writer.pack
    assert decode_index(pack, content[pack.index_offset :][: pack.index_size]) == [after]
    assert content[after.offset :][:5] == b"whole"
    assert after.sha256 == hashlib.sha256(b"whole").digest()
    assert (pack.size, pack.adler32) == (len(content), zlib.adler32(content))
    check_with_outside_tools(tmp_path)


def test_a_pack_with_no_file_is_still_a_bag(tmp_path):
    writer = PackWriter("ab", {})
    writer.note(Entry(b"/only", "directory"))
    save(tmp_path, writer.close())
    check_with_outside_tools(tmp_path)


@pytest.mark.parametrize("chunk_size", [1, 511, 512, 10**6])
def test_a_check_names_the_damaged_files_however_the_pack_is_cut_into_chunks(chunk_size):
    writer = PackWriter("ab", {})
    for number, size in enumerate([0, 512, 700, 0, 3]):
        writer.add(Entry(b"/%d" % number, "file", size), noise(size))
    content, files = bytearray(b"".join(writer.close())), writer.entries

    def check(data):
        found = PackCheck(files)
        for at in range(0, len(data), chunk_size):
            found.update(data[at : at + chunk_size])
        return found

    assert check(content).is_whole(writer.pack)
    assert check(content[: files[2].offset + 9]).damaged_offsets == {files[2].offset, files[4].offset}
    content[files[1].offset + 511] ^= 1
    assert check(content).damaged_offsets == {files[1].offset}
