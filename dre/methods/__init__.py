"""The four methods. Each is a table of families of candidates; a fifth is one more file and one more line."""

from dre.methods import density, fire, kl, logistic

METHODS = {"density": density.FAMILIES, "logistic": logistic.FAMILIES, "kl": kl.FAMILIES, "fire": fire.FAMILIES}
