"""The split-plot ANOVA, the contrasts, and the check of their residuals."""
