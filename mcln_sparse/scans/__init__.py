"""From a user's file or RGB-D capture to a scene: formats, alignment and superpoints."""
