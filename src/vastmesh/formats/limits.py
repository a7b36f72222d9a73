"""The most that a file may hold. docs/formats.md states these."""

MAX_TRIANGLES = 2**31 - 1
MAX_VERTICES = 2**32 - 2
MAX_POLYGON_CORNERS = 2**16 - 1
MAX_MATERIALS = 2**20
MAX_LINE_BYTES = 4 << 20
MAX_PLY_HEADER_BYTES = 1 << 20
MAX_PLY_ELEMENTS = 256
MAX_PLY_PROPERTIES = 1024
MAX_MTL_FILES = 4096
MAX_MTL_BYTES = 64 << 20
MAX_JSON_BYTES = 1 << 30
MAX_NODE_DEPTH = 4096
MAX_PLACEMENTS = 2**25
MAX_DECODED_BYTES = 1 << 30  # of one compressed glTF array
MAX_IMPLIED_CORNERS = 2**24  # of the glTF primitives whose accessors have no data behind them
