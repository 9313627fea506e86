"""Builds container images for tests: layers from lists of entries, and archives from layers."""

import gzip
import hashlib
import io
import json
import platform
import tarfile

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
MTIME = 1_600_000_000


def entry(name, kind, mode, data=b"", owner=(0, 0), xattrs=None, **fields):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.size, info.mtime = kind, mode, len(data), MTIME
    info.uid, info.gid = owner
    info.pax_headers = {"SCHILY.xattr." + key: value for key, value in (xattrs or {}).items()}
    for key, value in fields.items():
        setattr(info, key, value)
    return info, data


def file(name, data="", mode=0o644, **details):
    """A layer's entry, as the next three are. `details` are owner=(uid, gid), xattrs and TarInfo's fields."""
    return entry(name, tarfile.REGTYPE, mode, data.encode() if isinstance(data, str) else data, **details)


def folder(name, mode=0o755, **details):
    return entry(name, tarfile.DIRTYPE, mode, **details)


def symlink(name, target, **details):
    return entry(name, tarfile.SYMTYPE, 0o777, linkname=target, **details)


def hardlink(name, target, **details):
    return entry(name, tarfile.LNKTYPE, 0o644, linkname=target, **details)


def tar(entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", format=tarfile.PAX_FORMAT) as archive:
        for info, data in entries:
            archive.addfile(info, io.BytesIO(data))
    return out.getvalue()


def digest(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def squeeze(data):
    return gzip.compress(data, 1, mtime=0)


class Document:
    """A manifest or an index. `blobs` has it and all that it refers to, by digest."""

    def __init__(self):
        self.blobs = {}
        self.descriptor = self.digest = None

    def add(self, media_type, data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.blobs[digest(data)] = data
        return {"mediaType": media_type, "digest": digest(data), "size": len(data)}

    def seal(self, media_type, **fields):
        self.descriptor = self.add(media_type, {"schemaVersion": 2, "mediaType": media_type, **fields})
        self.digest = self.descriptor["digest"]


class Image(Document):
    """Each layer is a list of entries, or a tar archive's bytes. `config` has Env, User, Cmd and so on."""

    def __init__(self, layers, config=None, architecture=ARCHITECTURE, compress=squeeze, diff_ids=None):
        super().__init__()
        self.tars = [layer if isinstance(layer, bytes) else tar(layer) for layer in layers]
        self.platform = {"os": "linux", "architecture": architecture}
        rootfs = {"type": "layers", "diff_ids": diff_ids or [digest(data) for data in self.tars]}
        described = self.add("application/vnd.oci.image.config.v1+json",
                             {**self.platform, "config": config or {}, "rootfs": rootfs,
                              "history": [{"created": "2024-01-01T00:00:00Z"}] * len(layers)})
        media_type = "application/vnd.oci.image.layer.v1.tar" + ("+gzip" if compress is squeeze else "")
        blobs = [self.add(media_type, compress(data)) for data in self.tars]
        self.id, self.layers = described["digest"], [blob["digest"] for blob in blobs]
        self.seal(MANIFEST, config=described, layers=blobs)


class Index(Document):
    def __init__(self, images):
        super().__init__()
        for image in images:
            self.blobs |= image.blobs
        self.seal(INDEX, manifests=[image.descriptor | {"platform": image.platform} for image in images])


def layout(named):
    """The entries of an OCI archive, from a name (or None) -> Image or Index."""
    manifests = [document.descriptor | ({"annotations": {"org.opencontainers.image.ref.name": name}} if name else {})
                 for name, document in named.items()]
    blobs = {key: data for document in named.values() for key, data in document.blobs.items()}
    return [folder("blobs"), folder("blobs/sha256"),
            *(file("blobs/" + key.replace(":", "/"), data) for key, data in blobs.items()),
            file("oci-layout", '{"imageLayoutVersion": "1.0.0"}'),
            file("index.json", json.dumps({"schemaVersion": 2, "manifests": manifests}))]


def write_archive(path, layers, config=None, name=None):
    """Writes an OCI archive of one image, and returns the Image."""
    image = Image(layers, config)
    with open(path, "wb") as out:
        out.write(tar(layout({name: image})))
    return image
