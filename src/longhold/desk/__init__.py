"""The archive as one account may see and change it. Every right is checked here, for each of the web's doors.

What an account may not read is answered as if it were not there.
"""
