description: Kaplan-Meier with treatment and censoring weights
_target_: simstudy.methods.average.kaplan_meier.IptwIpcwKaplanMeier
