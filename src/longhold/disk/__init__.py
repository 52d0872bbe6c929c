"""Users' files: walking, reading and writing them. Nothing here touches catalog or stores."""
