# Makes a user unit out of a system template.  A user's manager can apply few protections, and none is worth its loss
# of setuid programs and of the user's other groups.
/^# Plugins, ssh/,/^$/d
/^User=/d
/^LoadCredential=/d
/^# From \/etc\/credstore/d
s/ network[a-z-]*\.target//
s/@%i\././g
s/%i/%u/g
s/multi-user\.target/default.target/
