"""CUPID's section 4.3: a map of the errors of fourfold super-resolution."""

from benchmarks.runner import Experiment
from benchmarks.superres import claims, measuring, tables

EXPERIMENT = Experiment(
    summary="CUPID maps the errors of fourfold super-resolution, beside five rivals.",
    parts={"generator": measuring.generator, "rivals": measuring.rivals, "cupid": measuring.ours},
    tables=tables.tables,
    claims=claims.claims,
    method=(
        "Everything is at reduced size. All seeds share one generator: one RRDB of 32 channels, "
        "trained on L1 error on T91 and 180 images of BSDS200. The paper's is an adversarial "
        "ESRGAN trained on DIV2K, whose errors are larger and of another kind. The other 20 images "
        "of BSDS200 decide every setting. CUPID sits before the upsampling, as in the paper.\n\n"
        "The centre 228x228 of each test image is scored, or 88x88 of an IXI slice; those slices "
        "have half of IXI's resolution. Each metric is a mean over images. A map is a standard "
        "deviation, or Eq. 13, in pixels that run from 0 to 1. It is set against the absolute "
        "error (L1) and the squared error (L2), for which only UCE squares it. Higher Pearson and "
        "lower AUSE and UCE are better. The paper does not say how it scales UCE, so that is not "
        "comparable.\n\n"
        "CUPID and BayesCap train on the same 2,000 patches of 24x24. The paper's preset has one "
        "RRDB in place of four, and 1,000 steps on two patches at a peak rate of 0.001, in place "
        "of 300,000 on 16 at 0.00001. So that its variance can settle in so few, it starts from a "
        "deviation of 0.05, and its log-variance branch is scaled by 0.1. BayesCap has three "
        "residual blocks and 1,500 steps on four. In-rotate also mirrors, for eight passes, and "
        "has no seed. The other rivals make ten passes, at the best of two layers and several "
        "strengths, the paper's among them. In the picture CUPID has its defaults, and each map "
        "its own colour scale. `--full` has Table 13's sizes, DIV2K and whole test images, but no "
        "discriminator, and has not been run."
    ),
)
