"""Reads a server's reply in bounded memory."""

import urllib3

from autopilot.model.units import MIB

#: After unpacking. A slice of Prometheus's history, or a page of Kubernetes objects, is about 15 MB.
MAX_REPLY_BYTES = 256 * MIB
TOO_LARGE = f"sent a reply of over {MAX_REPLY_BYTES // MIB} MiB"


def read(response: urllib3.BaseHTTPResponse) -> bytes | None:
    """The body of a response that was not preloaded, or None if it is too large."""
    chunks, n_bytes = [], 0
    if (response.length_remaining or 0) <= MAX_REPLY_BYTES:
        for chunk in response.stream(MIB, decode_content=True):
            chunks.append(chunk)
            if (n_bytes := n_bytes + len(chunk)) > MAX_REPLY_BYTES:
                break
        else:
            return b"".join(chunks)
    response.close()
    response.release_conn()
    return None
