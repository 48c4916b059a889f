"""Points the bundle's OpenSSL, which knows no system, at the certificates that this one trusts."""

import os

for _path in (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
):
    if os.path.exists(_path):
        os.environ.setdefault("SSL_CERT_FILE", _path)
        break
