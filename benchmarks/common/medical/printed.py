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

# Tables 2 and 16: AUC, AUPR and OOD-UCE on each of these.
FOREIGN_SETS = ("PAPILA", "ACRIMA", "CIFAR-10")
FOREIGN = {
    "CUPID aleatoric": (0.379, 0.333, 0.308, 0.717, 0.661, 0.226, 0.983, 0.998, 0.273),
    "CUPID epistemic": (0.877, 0.854, 0.115, 0.978, 0.984, 0.240, 0.898, 0.991, 0.633),
    "MC dropout": (0.733, 0.586, 0.257, 0.869, 0.816, 0.307, 0.887, 0.986, 0.699),
    "Rate-in": (0.328, 0.329, 0.309, 0.363, 0.390, 0.411, 0.620, 0.927, 0.826),
    "IGRUE": (0.636, 0.486, 0.154, 0.941, 0.944, 0.252, 0.978, 0.998, 0.596),
    "PostNet aleatoric": (0.638, 0.487, 0.179, 0.549, 0.487, 0.285, 0.657, 0.952, 0.500),
    "PostNet epistemic": (0.577, 0.425, 0.182, 0.685, 0.654, 0.289, 0.773, 0.976, 0.726),
    "BNN": (0.707, 0.612, 0.268, 0.708, 0.699, 0.332, 0.643, 0.959, 0.705),
    "DEC": (0.515, 0.457, 0.256, 0.680, 0.685, 0.198, 0.660, 0.963, 0.248),
}

# Table 15, and Tables 17 and 18 on HAM10000: the AUC of the aleatoric score, then of the epistemic.
LOCATION = {
    "skin": {"stage2": (0.749, 0.901), "stage3": (0.751, 0.869), "stage4": (0.769, 0.855)},
    "glaucoma": {"stage2": (0.805, 0.789), "stage3": (0.843, 0.786), "stage4": (0.870, 0.769)},
}
DEPTH = {12: (0.725, 0.890), 14: (0.725, 0.902), 16: (0.749, 0.901), 18: (0.735, 0.895)}
DEVIATION = {"with": (0.749, 0.901), "without": (0.748, 0.898)}

# Tables 4 to 6, 19 and 20: the AUC on GLV2's errors, then on each of `FOREIGN_SETS`.
OBJECTIVES = {
    "aleatoric": {
        "lambda_1 = 0.02": (0.868, 0.457, 0.727, 0.973),
        "lambda_1 = 0.01": (0.870, 0.379, 0.717, 0.983),
        "lambda_1 = 0.001": (0.868, 0.389, 0.718, 0.984),
        "lambda_1 = 0": (None, 0.389, 0.739, 0.988),
        "aleatoric alone": (0.863, 0.508, 0.739, 0.969),
    },
    "epistemic": {
        "lambda_1 = 0.02": (0.743, 0.802, 0.904, 0.528),
        "lambda_1 = 0.01": (0.769, 0.877, 0.978, 0.898),
        "lambda_1 = 0.001": (0.754, 0.836, 0.975, 0.896),
        "lambda_1 = 0": (None, 0.839, 0.977, 0.875),
        "epistemic alone": (0.744, 0.771, 0.972, 0.844),
    },
}
