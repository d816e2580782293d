"""Protobuf's varints, for readers that walk a message without parsing it: seven bits a byte, lowest first."""

LONGEST_VARINT = 10  # bytes


def read_varint(data: bytes, position: int) -> tuple[int, int] | None:
    """The number at `position`, and the position after it. None if it is cut short, or too long."""
    number = 0
    for place, byte in enumerate(data[position : position + LONGEST_VARINT]):
        number |= (byte & 0x7F) << (7 * place)
        if byte < 0x80:
            return number, position + place + 1
    return None


def write_varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    encoded.append(number)
    return bytes(encoded)
