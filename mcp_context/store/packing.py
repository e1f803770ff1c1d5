"""Compression with a checksum, so that damage on disk is an error and never a wrong original."""

import threading
from typing import Any

import zstandard

from mcp_context import jsontext
from mcp_context.errors import StoreError

DAMAGED = "The store is corrupt: a record is missing or fails its checksum. Restore it from a backup."

# Most records are too short to repeat themselves, so they are compressed as if these keys came before them.
# Stored records point into this text. Changing one byte of it makes them unreadable.
_USUAL_KEYS = (
    b'{"role":"model","parts":[{"text":"","thoughtSignature":"{"functionCall":{"name":"","args":{"file_path":"'
    b'{"role":"user","parts":[{"functionResponse":{"id":"","response":null}}]}"paths":[["parts",0,"functionResponse"]]'
    b'{"type":"tool-call","toolCallId":"","toolName":"","input":{"type":"tool-result","output":{"type":"text","value":"'
    b'{"type":"message","content":[{"type":"output_text","annotations":[],"type":"reasoning","summary":[]'
    b'{"type":"function_call_output","call_id":"call_","output":null,"status":"completed"}'
    b'{"role":"assistant","content":[{"type":"thinking","thinking":"","signature":"{"type":"text","text":"'
    b'{"type":"tool_use","id":"toolu_01","name":"","input":{"command":"","description":"'
    b'{"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_01","content":null,"is_error":false}]}'
    b'{"role":"assistant","content":null,"tool_calls":[{"id":"call_","type":"function","function":{"name":"'
    b'","arguments":"{\\"command\\": \\"\\"}"}}]}{"role":"tool","tool_call_id":"call_","content":null}'
    b'{"rounds":1,"keep":1,"add":[[1,1]],"stand_ins":[["r","memory":{"model":"sent":'
    b'{"format":"gemini","round":{"format":"ai-sdk","round":{"format":"responses","round":'
    b'{"format":"anthropic","round":"paths":[["content",0]]}{"tool":"","call":"command: ","call_id":"call_",'
    b'{"format":"openai","round":1,"key":"","tokens":4,"results":["r"],"paths":[[]]}'
)
_SHORT_BYTES = 4096


class _Codecs(threading.local):
    def __init__(self) -> None:
        keys = zstandard.ZstdCompressionDict(_USUAL_KEYS, zstandard.DICT_TYPE_RAWCONTENT)
        self.short = zstandard.ZstdCompressor(level=3, write_checksum=True, dict_data=keys)
        self.long = zstandard.ZstdCompressor(level=3, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor(dict_data=keys)


_codecs = _Codecs()


def pack(data: bytes) -> bytes:
    return (_codecs.short if len(data) < _SHORT_BYTES else _codecs.long).compress(data)


def unpack(packed: bytes | None) -> bytes:
    try:
        return _codecs.decompressor.decompress(packed or b"?")
    except (zstandard.ZstdError, MemoryError, OverflowError, TypeError) as error:
        raise StoreError(DAMAGED) from error


def parse(packed: bytes | None) -> Any:
    try:
        return jsontext.from_bytes(unpack(packed))
    except ValueError as error:
        raise StoreError(DAMAGED) from error
