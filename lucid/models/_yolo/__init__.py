"""YOLO, versions 1 to 4: detectors that predict boxes from the cells of a grid."""
