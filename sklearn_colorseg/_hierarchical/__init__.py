"""Torres and Clément's clusterer: histogram peaks, and a spatio-colorimetric decision."""
