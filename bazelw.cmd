@echo off
rem Runs Bazel on Windows, in MSVC's x64 environment. See docs/guides/windows.md.
setlocal DisableDelayedExpansion

set "BAZELW_PROGRAM="
for %%p in (bazel.exe bazelisk.exe bazelisk.cmd) do if not "%%~$PATH:p"=="" set "BAZELW_PROGRAM=%%~$PATH:p"
if not defined BAZELW_PROGRAM (
  echo error: PATH has no Bazelisk or Bazel. Install one with: winget install Bazel.Bazelisk 1>&2
  exit /b 1
)

rem Without Visual Studio, commands such as lock still work, and a build says what is missing.
set "BAZELW_VSWHERE=%ProgramFiles(x86)%\Microsoft Visual Studio\Installer\vswhere.exe"
set "BAZELW_STUDIO="
if not defined VCToolsInstallDir if exist "%BAZELW_VSWHERE%" (
  for /f "usebackq delims=" %%d in (`call "%%BAZELW_VSWHERE%%" -latest -products * -requires Microsoft.VisualStudio.Component.VC.Tools.x86.x64 -property installationPath`) do set "BAZELW_STUDIO=%%d"
)
rem Otherwise vcvars64.bat may change the folder.
set "VSCMD_START_DIR=%CD%"
if defined BAZELW_STUDIO call "%BAZELW_STUDIO%\VC\Auxiliary\Build\vcvars64.bat" >nul

rem tools/bazel is a bash script.
set "BAZELISK_SKIP_WRAPPER=true"
"%BAZELW_PROGRAM%" %*
exit /b %ERRORLEVEL%
