"""Deposit of packages: check a submission (SIP), store it as an AIP, and deliver it as a DIP."""
