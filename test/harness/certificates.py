"""A certificate authority."""

import functools
import ipaddress
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Optional

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from .system import scratch_dir, write_private


@dataclass(frozen=True)
class Certificate:
    cert_file: Path
    key_file: Path
    sha256: bytes


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name[:64])])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


class Authority:
    """Clusters trust Authority.default(); any other instance is unknown, or an intermediate of its parent."""

    def __init__(self, parent: Optional["Authority"] = None, may_sign: bool = True,
                 days: tuple[float, float] = (-1, 30), curve: ec.EllipticCurve = ec.SECP256R1()) -> None:
        self._dir = scratch_dir("ca")
        self._key = ec.generate_private_key(curve)
        self._name = _subject(f"Test authority {self._dir.name}")
        constraints = x509.BasicConstraints(ca=may_sign, path_length=None)
        self.own_certificate = (parent or self)._sign(self._name, self._key, constraints, days)
        self.ca_file = self.own_certificate.cert_file

    @staticmethod
    @functools.cache
    def default() -> "Authority":
        return Authority()

    def issue(self, *names: str, days: tuple[int, int] = (-1, 30)) -> Certificate:
        """For a server or a client with these names or addresses, valid between these days from now."""
        alternatives = x509.SubjectAlternativeName([_alternative_name(name) for name in names])
        return self._sign(_subject(names[0]), ec.generate_private_key(ec.SECP256R1()), alternatives, days)

    def issue_chain(self, *names: str) -> Certificate:
        """As an intermediate does: its own certificate follows in the file."""
        certificate = self.issue(*names)
        write_private(certificate.cert_file, certificate.cert_file.read_text() + self.ca_file.read_text())
        return certificate

    def _sign(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType,
              days: tuple[float, float]) -> Certificate:
        start, end = (datetime.now(timezone.utc) + timedelta(days=offset) for offset in days)
        serial = x509.random_serial_number()
        cert = (x509.CertificateBuilder().subject_name(subject).issuer_name(self._name)
                .public_key(key.public_key()).serial_number(serial)
                .not_valid_before(start).not_valid_after(end)
                .add_extension(extension, critical=False).sign(self._key, hashes.SHA256()))
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return Certificate(write_private(self._dir / f"{serial:x}.crt", cert.public_bytes(pem).decode()),
                           write_private(self._dir / f"{serial:x}.key", private.decode()),
                           cert.fingerprint(hashes.SHA256()))
