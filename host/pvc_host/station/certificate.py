"""The station's own TLS certificate. It is made once, and kept in the database with its key."""

import ipaddress
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pvc.common.files import read_text, write_atomically
from pvc.errors import Refusal
from pvc_host.station.store.database import Database, put, setting
from pvc_host.station.store.schema import settings
from pvc_host.web import LOOPBACK, Tls

# Robots check the certificate for this name, so it holds wherever the station's address moves.
SERVER_NAME = "pvc-station"
# A robot with no battery for its clock may believe any date. RFC 5280 gives the last for "never".
_VALID = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC)


def own_certificate(link: sa.Connection, address: str) -> str:
    """The PEM certificate, made now if there is none. A new one also names `address`."""
    if (stored := setting(link, "certificate")) is not None:
        return stored
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, SERVER_NAME)])
    names = [_alternative_name(host) for host in dict.fromkeys([SERVER_NAME, LOOPBACK, address])]
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *_VALID)
        .add_extension(x509.SubjectAlternativeName(names), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.OID_SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    text = certificate.public_bytes(pem).decode()
    put(link, settings, "certificate key", value=secret.decode())
    put(link, settings, "certificate", value=text)
    return text


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host if host.isascii() else SERVER_NAME)


def certificate_with_key(link: sa.Connection, address: str) -> str:
    return own_certificate(link, address) + str(setting(link, "certificate key"))


@contextmanager
def own_tls(database: Database, address: str) -> Iterator[Tls]:
    """The certificate and its key as a file, which lasts only while servers load it."""
    with database.editing() as link:
        text = certificate_with_key(link, address)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "station.pem")
        write_atomically(path, text, mode=0o600)
        yield Tls(path, path)


def read_certificates(path: Path) -> str:
    """The certificates in a PEM file, and never a key that shares it."""
    pattern = r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----"
    if found := re.findall(pattern, read_text(path)):
        return "\n".join([*found, ""])
    raise Refusal(f"{path}: there is no PEM certificate in it")


def fingerprint(tls: Tls) -> str:
    """The SHA-256 by which a browser shows the certificate."""
    certificate = x509.load_pem_x509_certificate(read_certificates(tls.certificate).encode())
    return certificate.fingerprint(hashes.SHA256()).hex(":").upper()
