description: Kaplan-Meier with treatment weights
_target_: simstudy.methods.average.kaplan_meier.IptwKaplanMeier
