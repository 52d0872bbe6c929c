"""IBM Spectrum Protect (TSM), through its C API. It has met only a stand-in, and no real server."""
