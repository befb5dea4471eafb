"""Just enough OpenPGP (RFC 4880, with Ed25519) to sign a repository, so that the machine needs no gpg."""

import base64
import hashlib
import struct
import textwrap
import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_SIGNATURE, _PUBLIC_KEY, _USER_ID = 2, 6, 13  # packets
_CREATED, _ISSUER, _KEY_FLAGS, _FINGERPRINT = 2, 16, 27, 33  # a signature's subpackets
_OF_TEXT, _OF_USER_ID = 0x01, 0x13
_EDDSA, _SHA256 = 22, 8
_CURVE = bytes.fromhex("092b06010401da470f01")


class Key:
    """A new key. Its secret half is never stored."""

    def __init__(self, owner: str) -> None:
        self._owner = owner.encode()
        self._secret = Ed25519PrivateKey.generate()
        self._created = struct.pack(">I", int(time.time()))
        point = _integer(b"\x40" + self._secret.public_key().public_bytes_raw())
        self._public = b"\x04" + self._created + bytes([_EDDSA]) + _CURVE + point
        self._framed = b"\x99" + _sized(self._public)
        self._fingerprint = hashlib.sha1(self._framed).digest()

    def armoured(self) -> str:
        claim = self._framed + b"\xb4" + struct.pack(">I", len(self._owner)) + self._owner
        proof = self._sign(_OF_USER_ID, claim, _subpacket(_KEY_FLAGS, b"\x03"))
        return _armour("PUBLIC KEY BLOCK", _packet(_PUBLIC_KEY, self._public) + _packet(_USER_ID, self._owner) + proof)

    def clearsign(self, text: str) -> str:
        """No line of the text may start with a dash or end in a space."""
        signature = _armour("SIGNATURE", self._sign(_OF_TEXT, "\r\n".join(text.splitlines()).encode()))
        return "\n".join(["-----BEGIN PGP SIGNED MESSAGE-----", "Hash: SHA256", "", *text.splitlines(), signature])

    def _sign(self, kind: int, data: bytes, more: bytes = b"") -> bytes:
        facts = _subpacket(_CREATED, self._created) + _subpacket(_FINGERPRINT, b"\x04" + self._fingerprint) + more
        head = bytes([4, kind, _EDDSA, _SHA256]) + _sized(facts)
        digest = hashlib.sha256(data + head + b"\x04\xff" + struct.pack(">I", len(head))).digest()
        signature = self._secret.sign(digest)
        issuer = _sized(_subpacket(_ISSUER, self._fingerprint[-8:]))
        return _packet(_SIGNATURE, head + issuer + digest[:2] + _integer(signature[:32]) + _integer(signature[32:]))


def _sized(data: bytes) -> bytes:
    return struct.pack(">H", len(data)) + data


def _integer(data: bytes) -> bytes:
    return struct.pack(">H", int.from_bytes(data).bit_length()) + data.lstrip(b"\0")


def _packet(tag: int, body: bytes) -> bytes:
    return bytes([0x81 | tag << 2]) + _sized(body)


def _subpacket(kind: int, body: bytes) -> bytes:
    return bytes([len(body) + 1, kind]) + body


def _armour(what: str, data: bytes) -> str:
    checksum = 0xB704CE
    for byte in data:
        checksum ^= byte << 16
        for _ in range(8):
            checksum = checksum << 1 ^ (0x1864CFB if checksum & 0x800000 else 0)
    lines = [*textwrap.wrap(base64.b64encode(data).decode(), 64), f"={base64.b64encode(checksum.to_bytes(3)).decode()}"]
    return "\n".join([f"-----BEGIN PGP {what}-----", "", *lines, f"-----END PGP {what}-----", ""])
