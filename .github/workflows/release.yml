# Builds, tests and publishes a rocm_release. docs/guides/releasing.md lists the repository variables that it reads.
# It has never run on GitHub.
name: Release

on:
  workflow_call:
    inputs: &inputs
      release:
        description: The rocm_release target, written in full. The default is //wheels:release.
        type: string
      channel:
        description: dev, nightly or release
        type: string
        default: dev
      stack:
        description: therock, debian or local. The default is therock.
        type: string
      rocm_version:
        description: The version of AMD's SDK to lock for this run. The default is that of the committed locks.
        type: string
      publish:
        description: Publish the wheels, once all have passed
        type: boolean
        default: false
  workflow_dispatch:
    inputs: *inputs
  repository_dispatch:
    types: [rocm-sdk-released]

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  CHANNEL: ${{ inputs.channel || 'nightly' }}
  ROCM_WHEELS_DEBIAN_MIRROR: ${{ vars.ROCM_WHEELS_DEBIAN_MIRROR || 'https://deb.debian.org/debian' }}
  ROCM_WHEELS_INDEX: ${{ vars.ROCM_WHEELS_INDEX }}
  ROCM_WHEELS_SHARED_CACHE_WRITE: "1"
  SMOKE_TEST: ${{ vars.ROCM_WHEELS_SMOKE_TEST || 'tools/smoke_test.py' }}

jobs:
  # Settles the flags and the locks once, so that every job stamps the same date and takes the same SDK.
  plan:
    runs-on: ${{ vars.ROCM_WHEELS_LINUX_RUNNER || 'ubuntu-24.04' }}
    env:
      RELEASE: ${{ inputs.release || vars.ROCM_WHEELS_RELEASE || '//wheels:release' }}
      REMOTE_CACHE: ${{ vars.ROCM_WHEELS_REMOTE_CACHE }}
      ROCM_VERSION: ${{ inputs.rocm_version || github.event.client_payload.rocm_version }}
      STACK: ${{ inputs.stack || vars.ROCM_WHEELS_STACK || 'therock' }}
    outputs:
      builds: ${{ steps.matrix.outputs.builds }}
      cells: ${{ steps.matrix.outputs.cells }}
      windows_builds: ${{ steps.matrix.outputs.windows_builds }}
    steps:
      - &checkout
        uses: actions/checkout@9c091bb21b7c1c1d1991bb908d89e4e9dddfe3e0 # v7.0.0
        with:
          persist-credentials: false
      - id: script
        name: Look for the smoke test
        run: |
          if [[ ! -f $SMOKE_TEST ]]; then
            printf 'error: this repository has no %q. Name a Python script in ROCM_WHEELS_SMOKE_TEST.\n' "$SMOKE_TEST" >&2
            exit 1
          fi
      - id: flags
        name: Write the flags
        run: |
          require() {
            [[ $2 =~ ^($3)$ ]] || { printf 'error: %s is %q. Give %s.\n' "$1" "$2" "$4" >&2; exit 1; }
          }
          require channel "$CHANNEL" 'dev|nightly|release' 'dev, nightly or release'
          require stack "$STACK" 'debian|local|therock' 'debian, local or therock'
          require release "$RELEASE" '(@[A-Za-z0-9_.-]+)?//[A-Za-z0-9_./-]*:[A-Za-z0-9_.-]+' 'a label such as //wheels:release'
          require rocm_version "$ROCM_VERSION" '([0-9][A-Za-z0-9.+]*)?' 'a version such as 7.13.0'
          require ROCM_WHEELS_REMOTE_CACHE "$REMOTE_CACHE" '((grpc|http)s?://[A-Za-z0-9_.:/~%-]+)?' 'a URL with no login'
          cat >>.bazelrc <<END

          build --@rules_rocm//config:stack=$STACK
          build --@rules_rocm//config:channel=$CHANNEL
          build --@rules_rocm//config:date=$(date -u +%Y%m%d)
          build --@rules_rocm//config:commit=$GITHUB_SHA
          ${REMOTE_CACHE:+common --remote_cache=$REMOTE_CACHE --remote_timeout=600}
          END
      - id: lock
        name: Lock the SDK
        if: env.ROCM_VERSION != ''
        run: |
          lock() {
            bazelisk run @rules_rocm//:lock -- --stack=therock --rocm-version="$ROCM_VERSION" \
              --index-url="${ROCM_WHEELS_INDEX:?set this repository variable}" "$@"
          }
          lock --output=third_party/therock/lock.json
          if [[ -e third_party/windows/lock.json ]]; then
            lock --output=third_party/windows/lock.json --system=windows
          fi
      - id: matrix
        name: List the matrix
        env:
          SYSTEMS: ${{ vars.ROCM_WHEELS_SYSTEMS || 'linux windows' }}
        run: |
          bazelisk run "$RELEASE.matrix" | jq --raw-output '
            (.builds, .cells) |= map(select(.system | inside(env.SYSTEMS | ascii_downcase)))
            | if .builds == [] then error("\(env.RELEASE) has nothing for \(env.SYSTEMS) on the stack \(.stack)") else . end
            | "builds=\(.builds)", "cells=\(.cells)", "windows_builds=\(.builds | map(select(.system == "windows")))"
          ' >>"$GITHUB_OUTPUT"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: plan
          include-hidden-files: true
          path: |
            .bazelrc
            third_party/therock/lock.json
            third_party/windows/lock.json

  # AOTriton compiles its kernels only on Linux, and torch for Windows takes them from here.
  images:
    name: AOTriton's images for ${{ matrix.family }}
    needs: plan
    if: needs.plan.outputs.windows_builds != '[]' && vars.ROCM_WHEELS_AOTRITON != 'off'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.windows_builds) }}
    runs-on: ${{ vars.ROCM_WHEELS_LINUX_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 1440
    env:
      GFX: ${{ matrix.gfx }}
    steps:
      - *checkout
      - &take-plan
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: plan
      - &allow-namespaces
        name: Allow user namespaces
        if: runner.os == 'Linux' && runner.environment == 'github-hosted'
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0
      - name: Build
        run: |
          flags=(@rules_rocm//wheels:aotriton.images "--@rules_rocm//config:gfx=$GFX")
          bazelisk build "${flags[@]}"
          cp "$(bazelisk cquery --output=files "${flags[@]}")" "$RUNNER_TEMP/images.tar"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: images-${{ matrix.family }}
          path: ${{ runner.temp }}/images.tar
          compression-level: 0

  # One job has all of a family's Pythons, since they share their device compiles.
  build:
    name: Build ${{ matrix.family }} for ${{ matrix.system }}
    needs: [plan, images]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.images.result != 'failure' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.builds) }}
    runs-on: >-
      ${{ matrix.system == 'windows' && (vars.ROCM_WHEELS_WINDOWS_RUNNER || 'windows-2025')
      || vars.ROCM_WHEELS_LINUX_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 1440
    env:
      TARGET: ${{ matrix.target }}
      # Changed line ends would change the sources' hashes, and break their patches.
      GIT_CONFIG_COUNT: "1"
      GIT_CONFIG_KEY_0: core.autocrlf
      GIT_CONFIG_VALUE_0: "false"
    steps:
      - *checkout
      - *take-plan
      - *allow-namespaces
      - id: linux
        name: Build on Linux
        if: matrix.system == 'linux'
        run: bazelisk build "$TARGET"
      - if: matrix.system == 'windows'
        uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        with:
          python-version: ${{ join(matrix.pythons, fromJSON('"\n"')) }}
      - if: matrix.system == 'windows' && needs.images.result == 'success'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: images-${{ matrix.family }}
          path: ${{ runner.temp }}
      - name: Build on Windows
        if: matrix.system == 'windows'
        env:
          ROCM_WHEELS_AOTRITON_IMAGES: ${{ needs.images.result == 'success' && format('{0}/images.tar', runner.temp) || '' }}
        shell: cmd
        run: .\bazelw.cmd build --config=windows "%TARGET%"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels-${{ matrix.system }}-${{ matrix.family }}
          path: ${{ matrix.folder }}/*.whl
          if-no-files-found: error
          compression-level: 0

  audit:
    name: Audit ${{ matrix.family }} for ${{ matrix.system }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.builds) }}
    runs-on: ${{ vars.ROCM_WHEELS_LINUX_RUNNER || 'ubuntu-24.04' }}
    env:
      FAMILY: ${{ matrix.family }}
      GFX: ${{ matrix.gfx }}
    steps:
      - *checkout
      - &take-wheels
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: wheels-${{ matrix.system }}-${{ matrix.family }}
          path: ${{ runner.temp }}/wheels/${{ matrix.family }}
      - id: audit
        name: Audit
        run: bazelisk run @rules_rocm//:audit -- --gfx="$GFX" "$RUNNER_TEMP/wheels/$FAMILY"

  smoke:
    name: Try ${{ matrix.family }} for ${{ matrix.system }} and Python ${{ matrix.python }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.build.result == 'success' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.cells) }}
    runs-on: >-
      ${{ fromJSON(vars.ROCM_WHEELS_GPU_RUNNERS || '{}')[format('{0}/{1}', matrix.system, matrix.family)]
      || matrix.system == 'windows' && (vars.ROCM_WHEELS_WINDOWS_RUNNER || 'windows-2025')
      || vars.ROCM_WHEELS_LINUX_RUNNER || 'ubuntu-24.04' }}
    env:
      FAMILY: ${{ matrix.family }}
      GFX: ${{ matrix.gfx }}
      GPU_RUNNER: ${{ fromJSON(vars.ROCM_WHEELS_GPU_RUNNERS || '{}')[format('{0}/{1}', matrix.system, matrix.family)] }}
      PIP_EXTRA_INDEX_URL: ${{ vars.ROCM_WHEELS_INDEX }}
      PYTHON: ${{ matrix.python }}
    steps:
      - *checkout
      - *take-wheels
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        with:
          python-version: ${{ matrix.python }}
      - id: smoke
        name: Install and try
        run: |
          shopt -s extglob nullglob
          python -m venv "$RUNNER_TEMP/venv"
          python=$RUNNER_TEMP/venv/bin/python
          [[ -e $python ]] || python=$RUNNER_TEMP/venv/Scripts/python
          files=("$RUNNER_TEMP/wheels/$FAMILY"/*-@("cp${PYTHON/./}"-*|*-abi3|py*-none)-*.whl)
          projects=("${files[@]##*/}")
          # An index may have wheels of the same versions, so it serves only what these require.
          "$python" -m pip --isolated install --no-index --no-deps --find-links="$RUNNER_TEMP/wheels/$FAMILY" \
            "${projects[@]%%-*}"
          "$python" -m pip install "${projects[@]%%-*}"
          # AMD's index for all GPUs keeps its libraries' kernels in packages that only these extras bring.
          if [[ -n $GPU_RUNNER ]] && "$python" -I -c 'import rocm_sdk' 2>/dev/null; then
            processors=${GFX//:*([^,])/}
            [[ $GFX != *generic* ]] || processors=all
            "$python" -m pip install "rocm[device-${processors//,/,device-}]"
          fi
          "$python" -I "$SMOKE_TEST" ${GPU_RUNNER:+--gpu}

  # Only this job can get a credential, and it runs none of the code that was built.
  # An SDK's release brings no inputs, and is published.
  publish:
    name: Publish ${{ matrix.family }} for ${{ matrix.system }}
    needs: [plan, audit, smoke]
    if: >-
      ${{ !cancelled() && needs.audit.result == 'success' && needs.smoke.result == 'success'
      && toJSON(inputs.publish) != 'false' }}
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.builds) }}
    runs-on: ${{ vars.ROCM_WHEELS_LINUX_RUNNER || 'ubuntu-24.04' }}
    environment: ${{ inputs.channel || 'nightly' }}
    permissions:
      contents: read
      id-token: write
    steps:
      - *checkout
      - *take-wheels
      - uses: aws-actions/configure-aws-credentials@8df5847569e6427dd6c4fb1cf565c83acfa8afa7 # v6.0.0
        with:
          aws-region: ${{ vars.ROCM_WHEELS_AWS_REGION }}
          role-to-assume: ${{ vars.ROCM_WHEELS_AWS_ROLE }}
      - id: publish
        name: Publish
        env:
          PUBLISH_TO: ${{ vars.ROCM_WHEELS_PUBLISH_TO }}
        run: |
          bazelisk run @rules_rocm//:publish -- --per-family \
            --to="${PUBLISH_TO:?set the variable ROCM_WHEELS_PUBLISH_TO}" "$RUNNER_TEMP/wheels"
