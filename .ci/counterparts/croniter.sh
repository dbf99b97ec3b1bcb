# croniter, against which generated crontab expressions are compared.
pip_install croniter
