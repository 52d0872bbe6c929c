"""IBM Spectrum Protect (TSM), through its C API. It has been tested only against a simulated library."""
