description: Kaplan-Meier with censoring weights
_target_: simstudy.methods.average.kaplan_meier.IpcwKaplanMeier
