"""Every tuned constant of the default method.

A whitened distance is in standard deviations of colour within a surface: see `surfaces`.
"""

# The sample

N_SQUARES = 4096
"""Doubling this doubles the training time and barely improves stability."""
SIDE_FRACTION = 0.02
"""A square's side relative to the image's: larger than texture, smaller than most surfaces."""
MIN_SIDE = 8
"""In pixels. Closer pixels are correlated by lens blur and JPEG blocks."""

# The model of a surface

MIN_VARIATION = 0.01
"""The minimum standard deviation as a fraction of brightness: about the visibility threshold."""
EDGE_DISTANCE = 3.0
"""The whitened distance at which a pixel pair crosses an edge with probability 0.5."""
SHADING_VARIANCE_FACTOR = 2.0
"""The brightness variance of a whole surface, relative to that estimated from nearby pairs."""
MAX_CHROMA_STD = 5.0
"""In Lab units. It limits the estimate in cluttered images, where most pairs cross an edge."""
BLUR_DISTANCE = 2.0
"""A pixel at this whitened distance from the colours on both sides of it has weight 0.5."""

# The hierarchy

BIN_WIDTH = 0.7
"""A whitened distance: small enough to resolve valleys, large enough to populate the bins."""
OUTLIER_FACTOR = 3.0
"""An outlier's distance to the nearest peak exceeds this multiple of the 99.9th percentile."""
N_EXTRA_CLASSES = 12
"""Classes added by splitting, for sparse colours that form a histogram tail but no peak. From
this class count down, labels are refined after each merge, so merge order matters less."""
PRIOR_POWER = 0.4
"""The exponent of a class's share in that refinement. Higher, the tail of noise is a class."""

# The exponents of the linkage cost

CONTRAST_POWER = 0.8
"""For the contrast at the boundary of two classes. The distance between their means has
1 minus this exponent. Parts of a gradient have distant means but low boundary contrast."""
SMOOTH_CONTRAST = 0.36
"""A boundary contrast under this share of the distance between the means is a smooth gradient."""
SEPARATION_POWER = 0.5
"""At equal distance, classes of low variance are more distinct than those of high variance."""
FLAT_SEPARATION = 3.0
"""Beyond this no colours lie between two classes, as in a chart, and the cost rises faster."""
MIXING_POWER = 0.125
"""Classes that are randomly interleaved are the texture of one surface."""
SIZE_POWER = 0.22
"""A small class needs more contrast than a large one, so that small objects add no classes."""
PURITY_POWER = 0.5
"""A class of mixed pixels is the fringe between two others."""
TABLE_CONTRAST_FACTOR = 2.0
"""A table has no neighbours, so its boundary contrast is this multiple of the separation."""

# The decision

SHADE_STD_FACTOR = 4.0
"""Scales a class's standard deviation along its shading direction, to include shadows."""
NOISE_RATIO_THRESHOLD = 0.1
"""θ is 0.5 until the noise exceeds this fraction of the class contrast, and then increases."""
