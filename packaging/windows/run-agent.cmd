@echo off
rem Lends this machine to the pool until this window is closed. It needs no admin rights, and
rem writes nothing here. Further arguments go to "roost-agent run", such as --exit-when-idle 600.
setlocal
set "ROOST_PORTAL="
if not defined ROOST_STATE set "ROOST_STATE=%LOCALAPPDATA%\Roost\state"
if exist "%~dp0invitation.cmd" call "%~dp0invitation.cmd"
"%~dp0bin\roost-agent.exe" run --state "%ROOST_STATE%" --config "%~dp0agent.conf" %ROOST_PORTAL% %*
set ROOST_STATUS=%ERRORLEVEL%
rem After a double click, the window would close before its last words could be read.
if %ROOST_STATUS% neq 0 if "%~1" == "" pause
exit /b %ROOST_STATUS%
