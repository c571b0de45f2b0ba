"""The means that the CUPID paper prints for its ablations. None stands where it prints nothing."""

# Table 15, and Tables 17 and 18 on HAM10000: the AUC of the aleatoric score, then of the epistemic.
LOCATION = {
    "skin": {"stage2": (0.749, 0.901), "stage3": (0.751, 0.869), "stage4": (0.769, 0.855)},
    "glaucoma": {"stage2": (0.805, 0.789), "stage3": (0.843, 0.786), "stage4": (0.870, 0.769)},
}
DEPTH = {12: (0.725, 0.890), 14: (0.725, 0.902), 16: (0.749, 0.901), 18: (0.735, 0.895)}
DEVIATION = {"with": (0.749, 0.901), "without": (0.748, 0.898)}

# Tables 4 to 6, 19 and 20: the AUC on GLV2's errors, then on PAPILA, ACRIMA and CIFAR-10.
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

# Tables 15 and 21 to 23: Pearson on Set5 and Set14, by our name for the variant.
SUPERRES = {
    "as in the paper": {"aleatoric": (0.528, 0.527), "epistemic": (0.416, 0.449)},
    "after upsampling": {"aleatoric": (0.560, 0.569), "epistemic": (0.258, 0.327)},
    "3 blocks": {"aleatoric": (0.525, 0.527), "epistemic": (0.416, 0.428)},
    "5 blocks": {"aleatoric": (0.527, 0.527), "epistemic": (0.420, 0.455)},
    "6 blocks": {"aleatoric": (0.528, 0.524), "epistemic": (0.421, 0.459)},
    "lambda_1 = 0.001": {"aleatoric": (0.527, 0.528), "epistemic": (0.423, 0.455)},
    "lambda_1 = 0.00001": {"aleatoric": (0.529, 0.529), "epistemic": (0.421, 0.455)},
    "perceptual term": {"aleatoric": (0.512, 0.518), "epistemic": (0.389, 0.399)},
}
