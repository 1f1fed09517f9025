# Writes r_cohorts.csv: the effect on RMST in four cohorts of the package survival, by grf and survfit.
library(survival)
library(grf)

cohorts <- list(
  flchain = list(with(flchain, list(futime, death, sex == "M")), 4900,
                 flchain[c("age", "sample.yr", "kappa", "lambda", "flc.grp", "creatinine", "mgus")]),
  mgus2 = list(with(mgus2, list(futime, death, sex == "M")), 120,
               mgus2[c("age", "hgb", "creat", "mspike")]),
  veteran = list(with(veteran, list(time, status, trt == 2)), 250,
                 veteran[c("celltype", "karno", "diagtime", "age", "prior")]),
  myeloid = list(with(myeloid, list(futime, death, trt == "B")), 1900, myeloid[c("sex", "flt3")])
)
rows <- lapply(names(cohorts), function(name) {
  d <- setNames(cohorts[[name]][[1]], c("time", "event", "treated"))
  horizon <- cohorts[[name]][[2]]
  x <- model.matrix(~ ., model.frame(~ ., cohorts[[name]][[3]], na.action = na.pass))[, -1]
  forest <- causal_survival_forest(x, d$time, 1 * d$treated, d$event, horizon = horizon, seed = 1,
                                   failure.times = unique(quantile(d$time, 0:200 / 200, type = 1)))
  grf <- average_treatment_effect(forest)
  km <- summary(survfit(Surv(time, event) ~ treated, as.data.frame(d)), rmean = horizon)$table
  data.frame(cohort = name, horizon, grf = grf[[1]], grf_se = grf[[2]],
             survfit = diff(km[, "rmean"]), survfit_se = sqrt(sum(km[, "se(rmean)"]^2)))
})
write.csv(do.call(rbind, rows), "r_cohorts.csv", row.names = FALSE)
