import gzip
import hashlib
import io
import pickle
import pickletools
import shutil
import struct
import subprocess
import sys
import tarfile
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from relae_jax.data.images import reading
from relae_jax.data.named import image_sets
from relae_jax.data.options import DataOptions
from relae_jax.data.readers import is_name, read_whole
from relae_jax.errors import InputError

PIXELS = np.random.default_rng(0).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8)
GREY, LABELS = PIXELS[:, :5, :4, 0], np.arange(12, dtype=np.uint8) % 3


def read(source, shape=None, **options):
    return read_whole(str(source), DataOptions(**options), shape or ())


def refused(source, message, **options):
    with pytest.raises(InputError, match=message) as error:
        read(source, **options)
    assert "\n" not in str(error.value)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def picture(value=0, size=(4, 6), mode="L", kind="PNG"):
    Image.new(mode, size[::-1], value).save(content := io.BytesIO(), kind)
    return content.getvalue()


def idx_files(name="{split}-{kind}-idx{rank}-ubyte.gz", test="t10k"):
    files = {}
    for split, rows in (("train", slice(10)), (test, slice(10, 12))):
        for kind, values in (("images", GREY[rows]), ("labels", LABELS[rows])):
            content = struct.pack(f">HBB{values.ndim}I", 0, 8, values.ndim, *values.shape) + values.tobytes()
            files[name.format(split=split, kind=kind, rank=values.ndim)] = (
                gzip.compress(content) if name.endswith("gz") else content
            )
    return files


def as_python2(value):
    """CIFAR's own pickles come from Python 2, whose strings have the layout of bytes but other opcodes."""
    content = bytearray(pickle.dumps(value, 3))
    for opcode, _, position in pickletools.genops(bytes(content)):
        content[position] = {"BINBYTES": ord("T"), "SHORT_BINBYTES": ord("U")}.get(
            opcode.name, content[position]
        )
    return bytes(content)


def cifar_files(version):
    files = {}
    for i, stem in enumerate([*(f"data_batch_{n}" for n in range(1, 6)), "test_batch"]):
        data, labels = (
            PIXELS[2 * i : 2 * i + 2].transpose(0, 3, 1, 2).reshape(2, -1),
            LABELS[2 * i : 2 * i + 2],
        )
        if version == "binary":
            files[f"cifar-10-batches-bin/{stem}.bin"] = np.c_[labels, data].tobytes()
        else:
            batch = {b"labels": labels.tolist(), b"data": data, b"filenames": [b"a.png", b"b.png"]}
            files[f"cifar-10-batches-py/{stem}"] = pickle.dumps(batch) if version == 3 else as_python2(batch)
    return files


def assert_holds(dataset, pixels):
    assert dataset.x.dtype == np.float32 and (len(dataset), dataset.task) == (10, "classification")
    np.testing.assert_array_equal(np.r_[dataset.x, dataset.test.x], pixels / np.float32(255))
    np.testing.assert_array_equal(np.r_[dataset.y, dataset.test.y], LABELS)


def test_digits():
    from sklearn.datasets import load_digits

    for _ in ("converted", "cached"):
        np.testing.assert_array_equal(read("digits").x, load_digits().images / 16)
    assert is_name("digits") and is_name("tfds:iris") and not is_name("./digits")


def test_other_sources_are_left_to_the_table_readers(tmp_path):
    write(tmp_path / "a", {"a.csv": b"1,2"})
    assert read(tmp_path / "a/a.csv") is read("openml:iris") is None
    assert read(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "a")) is None
    refused(tmp_path / "a", "holds no pictures")
    refused("fashion-mnist", "did you mean 'fashion_mnist'")


@pytest.mark.parametrize(
    "files",
    [
        idx_files(),
        idx_files("{split}-{kind}.idx{rank}-ubyte"),
        idx_files("emnist-digits-{split}-{kind}-idx{rank}-ubyte.gz", test="test"),
        idx_files("raw/{split}-{kind}-idx{rank}-ubyte") | idx_files("raw/{split}-{kind}-idx{rank}-ubyte.gz"),
    ],
)
def test_idx_folders(tmp_path, files):
    assert_holds(read(write(tmp_path, files)), GREY)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_one_idx_file(tmp_path, case):
    files = {case(name): content for name, content in idx_files().items()}
    dataset = read(write(tmp_path, files) / case("t10k-images-idx3-ubyte.gz"))
    assert dataset.x.shape == (2, 5, 4) and dataset.y.tolist() == [1, 2]


@pytest.mark.parametrize("ending", ["", ".gz"])
def test_faulty_idx_files(tmp_path, ending):
    files = idx_files("{split}-{kind}-idx{rank}-ubyte" + ending)
    images, labels, _, test_labels = files
    refused(write(tmp_path, files | {images: files[images][:-20]}), f"{images} is truncated")
    refused(write(tmp_path, files | {images: b""}), "truncated")
    refused(write(tmp_path, files | {images: b"<html>not found</html>"}), "not an IDX file")
    refused(write(tmp_path, files | {labels: files[test_labels]}), "10 images but .* 2 labels")
    refused(write(tmp_path, files | {f"other-{images}": files[images]}), "a folder with one set")
    (tmp_path / f"other-{images}").unlink()
    (tmp_path / labels).unlink()
    refused(tmp_path, "train-labels is missing")


@pytest.mark.parametrize("version", ["binary", 2, 3])
def test_cifar_as_archive_and_folder(tmp_path, version):
    folder = write(tmp_path / "cifar", cifar_files(version))
    assert_holds(read(shutil.make_archive(folder, "gztar", folder)), PIXELS)
    assert_holds(read(next(folder.iterdir())), PIXELS)
    batch = next(folder.rglob("data_batch_3*"))
    batch.write_bytes(batch.read_bytes()[:-100])
    refused(folder, "data_batch_3.* is truncated")
    batch.unlink()
    refused(folder, "data_batch_3 file is missing")


def test_cifar100_gives_fine_classes(tmp_path):
    records = np.c_[LABELS + 9, LABELS, PIXELS.transpose(0, 3, 1, 2).reshape(12, -1)]
    files = {"train.bin": records[:10].tobytes(), "test.bin": records[10:].tobytes()}
    assert_holds(read(write(tmp_path / "cifar-100-binary", files)), PIXELS)


def test_a_pickle_is_never_run(tmp_path):
    makes_a_folder = f"cos\nmkdir\n(V{tmp_path}/ran\ntR.".encode()
    refused(write(tmp_path, dict.fromkeys(cifar_files(2), makes_a_folder)), "binary version")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("packing", [None, "zip", "xztar"])
def test_class_folders_with_a_split_and_stray_files(tmp_path, packing):
    names = ["train/cat/2.png", "train/cat/10.PNG", "train/dog/more/1.png", "test/dog/1.png"]
    strays = ["train/cat/._2.png", "train/cat/Thumbs.db", "README.txt", "__MACOSX/train/cat/2.png"]
    files = {name: picture(51 * i) for i, name in enumerate(names)} | dict.fromkeys(strays, b"stray")
    folder = write(tmp_path / "outer" / "pets", files | {"preview.png": picture()}).parent
    dataset = read(shutil.make_archive(folder, packing, folder) if packing else folder)
    assert dataset.x.shape == (3, 4, 6)
    assert (dataset.y.tolist(), dataset.test.y.tolist()) == (["cat", "cat", "dog"], ["dog"])
    assert dataset.ids["file"].tolist() == [f"pets/{name}" for name in names[:3]]
    np.testing.assert_allclose(np.r_[dataset.x, dataset.test.x][:, 0, 0], [0, 0.2, 0.4, 0.6], 1e-6)
    assert "outside the train and test folders: 1" in dataset.notes[0]


@pytest.mark.parametrize(
    ("names", "train", "test"),
    [
        ("a b", None, None),
        ("bus/a train/a", ["bus", "train"], None),
        ("train/x/a train/y/a val/y/a", ["x", "y"], ["y"]),
        ("train/x/a train/y/a valid/x/a test/y/a", ["x", "y", "x"], ["y"]),
        ("train/x/a train/y/a test/a", ["x", "y"], None),
        ("seg_train/seg_train/x/a seg_train/seg_train/y/a seg_test/seg_test/x/a", ["x", "y"], ["x"]),
    ],
)
def test_layouts(tmp_path, names, train, test):
    dataset = read(write(tmp_path, {f"{name}.png": picture() for name in names.split()}))
    np.testing.assert_array_equal(dataset.y, train)
    np.testing.assert_array_equal(dataset.test and dataset.test.y, test)


def test_new_images_take_a_models_shape(tmp_path):
    write(tmp_path, {"1.png": picture(51, (9, 9)), "2.png": picture(51)})
    np.testing.assert_allclose(read(tmp_path, shape=(2, 5, 3)).x, np.full((2, 2, 5, 3), 0.2), 1e-6)


def test_mixed_sizes_and_modes(tmp_path):
    files = {
        "0.png": picture(255, (9, 9)),
        "1.bmp": picture((255, 0, 0), mode="RGB", kind="BMP"),
        "2.png": picture((0, 0, 0, 0), mode="RGBA"),
        "3.gif": picture((0, 0, 255), mode="RGB", kind="GIF"),
        "4.tif": picture((255, 0, 255, 0), mode="CMYK", kind="TIFF"),
        "5.png": picture(300, (2, 2), mode="I;16"),
    }
    dataset = read(write(tmp_path, files))
    expected = [[1, 1, 1], [1, 0, 0], [1, 1, 1], [0, 0, 1], [0, 1, 0], [300 / 65535] * 3]
    assert dataset.x.shape == (6, 4, 6, 3) and "4 × 6 (--image-size): 2 of" in dataset.notes[0]
    np.testing.assert_allclose(dataset.x[:, 1, 1], expected, 1e-6)
    np.testing.assert_allclose(read(tmp_path, image_size=3).x[:, 2, 2], expected, 1e-6)
    np.testing.assert_allclose(read(tmp_path / "1.bmp", shape=(2, 3)).x, np.full((1, 2, 3), 0.299), 0.01)


@pytest.mark.parametrize("channels", [3, 4])
def test_sixteen_bit_colour_keeps_its_depth(channels, tmp_path):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    x = np.random.default_rng(0).integers(0, 65536, (5, 6, 4), np.uint16)[..., :channels]
    x[..., 3:] = 65535
    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 6, 5, 16, {3: 2, 4: 6}[channels], 0, 0, 0))
    rows = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in x)))
    write(tmp_path, {"a.png": b"\x89PNG\r\n\x1a\n" + head + rows + chunk(b"IEND", b"")})
    tifffile.imwrite(tmp_path / "b.tif", x, photometric="rgb")
    tifffile.imwrite(tmp_path / "c.tif", np.moveaxis(x, 2, 0), photometric="rgb", planarconfig="separate")
    np.testing.assert_array_equal(np.rint(read(tmp_path).x * 65535), [x[..., :3]] * 3)


@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), (">u2", 65535), ("f4", 1), ("f8", 1), ("i2", 1)])
def test_a_stack_gives_all_its_frames(dtype, white, tmp_path):
    x = (GREY.astype(int) - 9 * (white == 1)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", x, photometric="minisblack")
    np.testing.assert_allclose(read(tmp_path / "a.tif").x, x / white, 1e-6)


@pytest.mark.parametrize(("name", "options"), [("a.tif", {"compression": "tiff_lzw"}), ("a.gif", {})])
def test_the_frames_of_a_file_share_its_class_and_its_side_of_a_split(name, options, tmp_path):
    first, *rest = map(Image.fromarray, GREY)
    for folder in ("x/1", "x/2", "x/3", "y/1", "y/2"):
        (tmp_path / folder).mkdir(parents=True)
        first.save(tmp_path / folder / name, save_all=True, append_images=rest, **options)
    data = read(tmp_path)
    assert data.y.tolist() == ["x"] * 36 + ["y"] * 24 and data.groups.tolist() == sorted([*range(5)] * 12)
    np.testing.assert_allclose(data.x[:12].reshape(12, 5, 4, -1)[..., 0] * 255, GREY, 1e-6)


def test_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # turn a quarter clockwise to view
    Image.fromarray(GREY[0]).save(tmp_path / "a.png", exif=exif)
    np.testing.assert_allclose(read(tmp_path / "a.png").x[0] * 255, np.rot90(GREY[0], -1), 1e-6)


def test_faulty_pictures(tmp_path):
    refused(
        write(tmp_path / "a", {"1.jpg": picture(kind="JPEG")[:-40]}), "cannot decode 1.jpg: .*(?i:truncated)"
    )
    refused(write(tmp_path / "b", {"1.png": picture(size=(2000, 2000))}), "--image-size")
    assert read(tmp_path / "b", image_size=8).x.shape == (1, 8, 8)
    refused(tmp_path / "b", "at least 1", image_size=0)
    refused(write(tmp_path / "c", dict.fromkeys(["1.png", "2.png", "small/1.png"], picture())), "lie beside")


@pytest.mark.parametrize(("packing", "kept"), [("zip", 100), ("gztar", 100), ("tar", 0)])
def test_truncated_archives(tmp_path, packing, kept):
    folder = write(tmp_path / "a", {f"{i}.png": picture(i) for i in range(4)})
    path = tmp_path / shutil.make_archive(folder, packing, folder)
    if packing == "tar":  # cut between two files
        with tarfile.open(path) as archive:
            kept = archive.getmembers()[-1].offset
    path.write_bytes(path.read_bytes()[:kept])
    refused(path, "cannot read")


def test_links_in_a_tar(tmp_path):
    folder = write(tmp_path / "a", {"x/1.png": picture(255), "y/0.png": picture()})
    (folder / "y/1.png").hardlink_to(folder / "x/1.png")
    (folder / "y/2.png").symlink_to("../x/1.png")
    assert read(shutil.make_archive(folder, "tar", folder)).x[:, 0, 0].tolist() == [1, 0, 1, 1]


def test_the_cache_is_used_until_the_source_changes(tmp_path, cache, monkeypatch):
    conversions, convert = [], reading.convert_images
    monkeypatch.setattr(reading, "convert_images", lambda *args: conversions.append(1) or convert(*args))
    write(tmp_path, {"a.png": picture()})
    assert read(tmp_path).notes == read(tmp_path).notes and len(conversions) == 1
    assert read(write(tmp_path, {"a.png": picture(255, (5, 5))})).x.min() == 1
    assert len(read(write(tmp_path, {"b.png": picture()}))) == 2
    (entry,) = cache.rglob("*.npz")
    entry.write_bytes(entry.read_bytes()[:-50])
    assert len(read(tmp_path)) == 2 and len(conversions) == 4
    monkeypatch.setenv("RELAE_CACHE_DIR", str(tmp_path / "a.png"))  # cannot be written
    assert len(read(tmp_path)) == 2


def publish(server, monkeypatch, files):
    write(server.folder, files)
    listed = {f"{server.url}/{name}": hashlib.sha256(content).hexdigest() for name, content in files.items()}
    monkeypatch.setattr(image_sets, "original_files", lambda name: listed)


def test_a_name_is_downloaded_once(server, monkeypatch):
    publish(server, monkeypatch, idx_files())
    assert_holds(read("mnist"), GREY)
    assert_holds(read("mnist"), GREY)
    assert len(server.requests) == 4


def test_failed_downloads(server, monkeypatch):
    publish(server, monkeypatch, files := idx_files())
    (server.folder / next(iter(files))).write_bytes(b"cut short")
    refused("mnist", "wrong checksum")
    (server.folder / next(iter(files))).unlink()
    refused("mnist", r"HTTP 404.*RELAE_DATA_DIR/mnist")
    write(server.folder, files)
    assert_holds(read("mnist"), GREY)


def test_the_data_folder_comes_first_but_pictures_are_not_cifar10(server, monkeypatch, tmp_path):
    folder = write(tmp_path / "original", cifar_files("binary"))
    archive = tmp_path / shutil.make_archive(folder, "gztar", folder)
    publish(server, monkeypatch, {"cifar-10-binary.tar.gz": archive.read_bytes()})
    monkeypatch.setenv("RELAE_DATA_DIR", str(tmp_path))
    write(tmp_path / "fashion-mnist", idx_files())
    write(tmp_path / "cifar10", {"cat/1.jpg": picture(kind="JPEG")})
    assert_holds(read("fashion_mnist"), GREY)
    assert_holds(read("cifar10"), PIXELS)
    assert server.requests == ["/cifar-10-binary.tar.gz"]


def test_addresses_come_from_tensorflow_datasets_without_tensorflow():
    code = (
        "import sys; from relae_jax.data.named.image_sets import PLACES, original_files;"
        "files = [original_files(name) for name in PLACES];"
        "assert [[len(sha) for sha in f.values()] for f in files] == [[64] * 4, [64] * 4, [64]];"
        "assert 'tensorflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_mnist(data_dir):
    mnist = read(data_dir / "mnist")
    assert (mnist.x.shape, mnist.test.x.shape) == ((60_000, 28, 28), (10_000, 28, 28))
    assert mnist.y[:5].tolist() == [5, 0, 4, 1, 9] and mnist.x.mean() == pytest.approx(0.1307, abs=1e-4)
