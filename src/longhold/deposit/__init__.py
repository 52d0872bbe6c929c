"""The deposit door: a SIP comes in and is checked, an AIP is kept, a DIP goes out."""
