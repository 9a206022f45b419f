"""3D visual grounding: find the box and the mask of the object that a sentence describes."""
