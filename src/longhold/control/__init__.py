"""What steers and shows the roles: pauses, heartbeats, and the board on which those are posted."""
