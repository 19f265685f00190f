"""Random passwords and keys, made at the first start and kept after it."""

import json
import secrets
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec


def write(folder: Path, cluster_url: str, cluster_certificate: Path) -> None:
    # It is written last, and nothing starts before all are there.
    if (folder / "kubeconfig").exists():
        return
    password, token = secrets.token_hex(), secrets.token_hex()
    key = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    # The API server makes its own certificate, for the name kubernetes.
    cluster = {
        "server": cluster_url,
        "certificate-authority": str(cluster_certificate),
        "tls-server-name": "kubernetes",
    }
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sample",
        "clusters": [{"name": "sample", "cluster": cluster}],
        "users": [{"name": "sample", "user": {"token": token}}],
        "contexts": [{"name": "sample", "context": {"cluster": "sample", "user": "sample"}}],
    }
    texts = {
        "postgres": password,
        "pgpass": f"*:*:*:airflow:{password}\n",
        "tokens.csv": f"{token},sample,sample,system:masters\n",
        "service-accounts.key": key.decode(),
        "kubeconfig": json.dumps(kubeconfig),
    }
    for name, text in texts.items():
        (folder / name).touch(mode=0o600)
        (folder / name).write_text(text)
