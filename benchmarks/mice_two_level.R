# Replace a table of cluster, z, w, x and y by its imputations one under another. Prints the seconds.
#   mice_two_level.R FILE METHOD DRAWS

suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1])

# -2 marks the clusters, and 3 a predictor that also enters by its clusters' means.
predictors <- make.predictorMatrix(table)
predictors[, "cluster"] <- -2
if (arguments[2] == "2l.pan") predictors[, c("w", "x", "y")] <- 3
diag(predictors) <- 0
impute <- function(draws) {
  suppressMessages(suppressWarnings(mice(
    table, m = draws, method = c("", "", "", arguments[2], arguments[2]),
    predictorMatrix = predictors, seed = 0, printFlag = FALSE
  )))
}
invisible(impute(1))  # To load the method's packages.
seconds <- system.time(imputed <- impute(as.integer(arguments[3])))["elapsed"]
write.csv(complete(imputed, "stacked"), arguments[1], row.names = FALSE)
cat(seconds, "\n")
