"""The works that methods paragraphs cite."""

BELL_2002 = (
    "Bell, R. M., & McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression with multi-stage "
    "samples. Survey Methodology, 28(2), 169–181."
)
ACERBI_2018 = (
    "Acerbi, L., Dokka, K., Angelaki, D. E., & Ma, W. J. (2018). Bayesian comparison of explicit and implicit causal "
    "inference strategies in multisensory heading perception. PLoS Computational Biology, 14(7), e1006110."
)
DURBIN_2012 = (
    "Durbin, J., & Koopman, S. J. (2012). Time Series Analysis by State Space Methods (2nd ed.). Oxford University "
    "Press."
)
FIRTH_1993 = "Firth, D. (1993). Bias reduction of maximum likelihood estimates. Biometrika, 80(1), 27–38."
HOLMES_2006 = (
    "Holmes, C. C., & Held, L. (2006). Bayesian auxiliary variable models for binary and multinomial regression. "
    "Bayesian Analysis, 1(1), 145–168."
)
KOERDING_2007 = (
    "Körding, K. P., Beierholm, U., Ma, W. J., Quartz, S., Tenenbaum, J. B., & Shams, L. (2007). Causal inference in "
    "multisensory perception. PLoS ONE, 2(9), e943."
)
ORHAN_2010 = (
    "Orhan, A. E., Michel, M. M., & Jacobs, R. A. (2010). Visual learning with reliable and unreliable features. "
    "Journal of Vision, 10(2), 2."
)
ORUC_2003 = (
    "Oruç, İ., Maloney, L. T., & Landy, M. S. (2003). Weighted linear cue combination with possibly correlated error."
    " Vision Research, 43(23), 2451–2468."
)
RIGOUX_2014 = (
    "Rigoux, L., Stephan, K. E., Friston, K. J., & Daunizeau, J. (2014). Bayesian model selection for group studies –"
    " revisited. NeuroImage, 84, 971–985."
)
ROY_2021 = (
    "Roy, N. A., Bak, J. H., The International Brain Laboratory, Akrami, A., Brody, C. D., & Pillow, J. W. (2021). "
    "Extracting the dynamics of behavior in sensory decision-making experiments. Neuron, 109(4), 597–610."
)
SCHUETT_2016 = (
    "Schütt, H. H., Harmeling, S., Macke, J. H., & Wichmann, F. A. (2016). Painfree and accurate Bayesian estimation "
    "of psychometric functions for (potentially) overdispersed data. Vision Research, 122, 105–123."
)
STEPHAN_2009 = (
    "Stephan, K. E., Penny, W. D., Daunizeau, J., Moran, R. J., & Friston, K. J. (2009). Bayesian model selection for"
    " group studies. NeuroImage, 46(4), 1004–1017."
)
VEHTARI_2021 = (
    "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). Rank-normalization, folding, and "
    "localization: An improved R-hat for assessing convergence of MCMC. Bayesian Analysis, 16(2), 667–718."
)
WOZNY_2010 = (
    "Wozny, D. R., Beierholm, U. R., & Shams, L. (2010). Probability matching as a computational strategy used in "
    "perception. PLoS Computational Biology, 6(8), e1000871."
)
VEHTARI_2017 = (
    "Vehtari, A., Gelman, A., & Gabry, J. (2017). Practical Bayesian model evaluation using leave-one-out "
    "cross-validation and WAIC. Statistics and Computing, 27(5), 1413–1432."
)
