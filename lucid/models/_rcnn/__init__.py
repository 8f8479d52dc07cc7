"""The detectors that classify proposed regions: R-CNN, Fast R-CNN and Faster R-CNN."""
