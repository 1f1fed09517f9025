# Rscript r_average.R: reads r_average_cohort.csv, and writes what R's survival makes of it.
library(survival)
d <- read.csv("r_average_cohort.csv")
horizon <- 20

# Each column of `surv` is a step curve: its RMST and its survival at the horizon.
summarise <- function(time, surv) {
  surv <- rbind(1, as.matrix(surv)[time <= horizon, , drop = FALSE])
  widths <- diff(c(0, time[time <= horizon], horizon))
  c(rmst = mean(colSums(surv * widths)), survival = mean(surv[nrow(surv), ]))
}

kaplan_meier <- function(d, weight) {
  arms <- sapply(0:1, function(arm) {
    own <- d$treatment == arm
    fit <- survfit(Surv(time, event) ~ 1, d[own, ], weights = weight[own])
    area <- summary(fit, rmean = horizon)$table
    point <- summary(fit, times = horizon)
    c(area[["rmean"]], point$surv, area[["se(rmean)"]], point$std.err)
  })
  list(estimate = arms[1:2, 2] - arms[1:2, 1], se = sqrt(rowSums(arms[3:4, ]^2)))
}

# Follow-up is split at every event time, and each piece weighs `weight` / G at its end.
censoring_weighted <- function(d, weight) {
  arms <- sapply(0:1, function(arm) {
    own <- d[d$treatment == arm, ]
    own$weight <- weight[d$treatment == arm]
    # Events precede censorings, so a known outcome leaves the risk set just before its time.
    own$lost <- own$event == 0 & own$time < horizon
    own$cut <- pmin(own$time, horizon) - 1e-5 * !own$lost
    model <- coxph(Surv(cut, lost) ~ x1 + x2 + x3 + x4, own, model = TRUE)
    curves <- survfit(model, own, se.fit = FALSE)
    own$id <- seq_len(nrow(own))
    long <- survSplit(Surv(time, event) ~ id + weight, own, cut = unique(own$time[own$event == 1]))
    before <- findInterval(long$time, curves$time, left.open = TRUE)
    g <- rbind(1, curves$surv)[cbind(before + 1, long$id)]
    fit <- survfit(Surv(tstart, time, event) ~ 1, long, weights = weight / pmax(g, 0.001),
                   se.fit = FALSE)
    summarise(fit$time, fit$surv)
  })
  list(estimate = arms[, 2] - arms[, 1], se = NA)
}

g_formula <- function(d, pooled) {
  arms <- sapply(0:1, function(arm) {
    model <- if (pooled) coxph(Surv(time, event) ~ x1 + x2 + x3 + x4 + treatment, d, model = TRUE)
    else coxph(Surv(time, event) ~ x1 + x2 + x3 + x4, d[d$treatment == arm, ], model = TRUE)
    curves <- survfit(model, transform(d, treatment = arm), se.fit = FALSE)
    summarise(curves$time, curves$surv)
  })
  list(estimate = arms[, 2] - arms[, 1], se = NA)
}

score <- fitted(glm(treatment ~ x1 + x2 + x3 + x4, binomial, d, control = list(epsilon = 1e-12)))
inverse <- ifelse(d$treatment == 1, 1 / score, 1 / (1 - score))
ones <- rep(1, nrow(d))
rows <- NULL
for (times in c("exact", "whole")) {
  if (times == "whole") d$time <- ceiling(d$time)
  fits <- list(
    km = kaplan_meier(d, ones),
    iptw_km = list(estimate = kaplan_meier(d, inverse)$estimate, se = NA),
    ipcw_km = censoring_weighted(d, ones),
    iptw_ipcw_km = censoring_weighted(d, inverse),
    gformula = g_formula(d, FALSE),
    gformula_pooled = g_formula(d, TRUE)
  )
  for (method in names(fits)) {
    rows <- rbind(rows, data.frame(times, method, estimand = c("rmst", "survival"), horizon,
                                   fits[[method]], row.names = NULL))
  }
}
write.csv(rows, "r_average.csv", row.names = FALSE, quote = FALSE, na = "")
