"""The means that the CUPID paper prints, by table. None stands where it prints nothing."""

# Tables 1, 16, 12 and 26: AUC, AURC, Spearman, rAULC, UCE, accuracy, class AUC, and the seconds
# of training and of testing.
GLV2 = {
    "CUPID aleatoric": (0.870, 0.018, 0.941, 0.840, 0.042, 0.909, 0.970, 4776, 10),
    "CUPID epistemic": (0.769, 0.034, 0.701, 0.649, 0.033, 0.909, 0.970, 4776, 10),
    "MC dropout": (0.768, 0.027, 0.888, 0.682, 0.052, 0.921, 0.979, None, 50),
    "Rate-in": (0.815, 0.024, 0.816, 0.762, 0.038, 0.909, 0.970, 3, 48),
    "IGRUE": (0.642, 0.058, 0.199, 0.375, 0.145, 0.909, 0.970, 5292, 11),
    "PostNet aleatoric": (0.671, 0.182, 0.641, 0.419, 0.166, 0.718, 0.789, 49932, 51),
    "PostNet epistemic": (0.559, 0.238, 0.284, 0.184, 0.254, 0.718, 0.789, 49932, 51),
    "BNN": (0.829, 0.025, 0.954, 0.747, 0.050, 0.914, 0.966, 54975, 217),
    "DEC": (0.503, 0.192, 0.803, -0.627, 0.417, 0.878, 0.875, 1616, 6),
}

# Tables 1 and 12: AUC, AURC, Spearman, accuracy and class AUC.
HAM10000 = {
    "CUPID aleatoric": (0.769, 0.067, 0.722, 0.821, 0.952),
    "CUPID epistemic": (0.855, 0.047, 0.907, 0.821, 0.952),
    "MC dropout": (0.829, 0.076, 0.861, 0.765, 0.946),
    "Rate-in": (0.846, 0.048, 0.915, 0.821, 0.952),
    "IGRUE": (0.548, 0.157, 0.027, 0.821, 0.952),
    "PostNet aleatoric": (0.793, 0.142, 0.764, 0.664, 0.865),
    "PostNet epistemic": (0.751, 0.158, 0.698, 0.664, 0.865),
    "BNN": (0.793, 0.096, 0.821, 0.742, 0.929),
    "DEC": (0.837, 0.082, 0.874, 0.768, 0.922),
}

# Table 10: the variance of the pixels, and their signal-to-noise ratio in decibels.
PIXELS = {"skin": ("HAM10000", 0.022, 12.78), "glaucoma": ("GLV2", 0.024, 5.44)}
