# Replace a table of numbers, with no header, by its imputations one under another. Prints the seconds.
#   mice_cart.R FILE FLAGS DRAWS, where FLAGS has a 1 for each column that is a factor, and else a 0.

suppressMessages(library(mice))
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], header = FALSE, colClasses = "numeric", blank.lines.skip = FALSE)
is_factor <- strsplit(arguments[2], "")[[1]] == "1"
table[is_factor] <- lapply(table[is_factor], factor)

# By default mice leaves the gaps in constant and collinear columns, and in trees it need not.
seconds <- system.time(
  imputed <- suppressWarnings(mice(
    table, m = as.integer(arguments[3]), method = "cart", seed = 0, printFlag = FALSE,
    remove.constant = FALSE, remove.collinear = FALSE, eps = 0
  ))
)["elapsed"]
write.table(
  complete(imputed, "stacked"), arguments[1],
  sep = ",", quote = FALSE, row.names = FALSE, col.names = FALSE
)
cat(seconds, "\n")
