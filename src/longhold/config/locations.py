"""Turn the location of a store, as a user types it, into the store's settings."""

import os
import re
from collections.abc import Mapping
from typing import Any

from longhold.errors import UsageError
from longhold.util.names import show

_FORMS = "a folder, s3://BUCKET/FOLDER, root://HOST//FOLDER or rclone:REMOTE:FOLDER"


def settings_for(
    location: str, endpoint: str | None = None, environ: Mapping[str, str] = os.environ
) -> dict[str, Any]:
    """`endpoint` is the URL of the server for an s3:// location."""
    scheme = found[1].lower() if (found := re.match(r"([\w.+-]+):", location)) else None
    if endpoint and scheme != "s3":
        raise UsageError("--endpoint applies only to an s3:// location")
    if not location or not _is_text(location):
        raise UsageError("the location is empty or is not UTF-8 text", f"Give {_FORMS}.")
    rest = location.partition(":")[2]
    match scheme:
        case None:
            return {"kind": "directory", "path": absolute(location)}
        case "s3" if rest.startswith("//"):
            return _s3(rest[2:], endpoint, environ)
        case "root" | "roots" | "xroot" | "xroots":
            return {"kind": "xrootd", "url": f"{scheme}:{rest}"}
        case "rclone":
            file = environ.get("RCLONE_CONFIG")  # A server does not have this command's environment.
            return {"kind": "rclone", "remote": rest} | ({"config_file": absolute(file)} if file else {})
    # Only the scheme is shown, because the rest may hold a password.
    raise UsageError(
        f"longhold does not know a kind of location that begins with '{show(scheme)}:'",
        f"Give {_FORMS}. If '{show(scheme)}' is a remote of rclone, put rclone: before it. If you mean a "
        "folder, put ./ before it.",
    )


def absolute(path: str | os.PathLike[str]) -> str:
    if not _is_text(result := os.path.abspath(os.path.expanduser(path))):
        raise UsageError(f"the path {show(result)} is not UTF-8 text, so the settings file cannot hold it")
    return result


def _s3(path: str, endpoint: str | None, environ: Mapping[str, str]) -> dict[str, Any]:
    bucket, _, prefix = path.partition("/")
    if ":" in bucket or "@" in bucket:
        raise UsageError(
            "an s3:// location begins with the name of the bucket, and has no server or password",
            "Write s3://BUCKET/FOLDER, and give the server's URL with --endpoint.",
        )
    access_key, secret_key = environ.get("AWS_ACCESS_KEY_ID"), environ.get("AWS_SECRET_ACCESS_KEY")
    if not (access_key and secret_key):
        raise UsageError(
            "the keys for the S3 server are missing",
            "Set the environment variables AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY for this command.",
        )
    region = environ.get("AWS_REGION") or environ.get("AWS_DEFAULT_REGION")
    url = endpoint or environ.get("AWS_ENDPOINT_URL_S3") or environ.get("AWS_ENDPOINT_URL")
    if (
        not url
    ):  # A default would send the data, and the name of the key, to a company that the user never named.
        raise UsageError(
            "the URL of the S3 server is missing",
            "Give it with --endpoint, such as --endpoint https://s3.eu-west-2.amazonaws.com.",
        )
    optional = {"prefix": prefix.strip("/"), "region": region, "ca_file": environ.get("AWS_CA_BUNDLE")}
    required = {
        "kind": "s3",
        "url": url,
        "bucket": bucket,
        "access_key": access_key,
        "secret_key": secret_key,
    }
    return required | {key: value for key, value in optional.items() if value}


def _is_text(text: str) -> bool:
    return not re.search("[\ud800-\udfff]", text)
