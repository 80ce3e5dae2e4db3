//! The programs that run code which their arguments name, as data.
//!
//! Each list is of words with spaces between them, and `X*` stands for every word that starts with
//! `X`. An option that is in no list is taken to choose the code, so a gap here never makes two
//! servers share a home.

/// A program whose command line is understood.
pub(super) struct Runner {
    /// Its names, without a version at the end.
    pub(super) names: &'static str,
    /// Whether `-ab` means `-a -b`.
    pub(super) clusters: bool,
    /// Options without a value that do not choose the code.
    pub(super) flags: &'static str,
    /// Options with a value that do not choose the code.
    pub(super) settings: &'static str,
    /// Options whose value says what else is loaded, or from where.
    pub(super) loads: &'static str,
    /// Options whose value is the code itself.
    pub(super) inline: &'static str,
    /// Options whose value is the module to run.
    pub(super) module: &'static str,
    /// What its first argument that is no option names.
    pub(super) operand: Operand,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operand {
    Script,
    /// A script, or after `-c` its text.
    ShellScript,
    /// A script, `run` and a script, or some other subcommand.
    ScriptOrRun,
    /// `run` and a command line.
    RunCommand,
    /// Variables, and then a command line.
    Command,
}

const PLAIN: Runner = Runner {
    names: "",
    clusters: false,
    flags: "",
    settings: "",
    loads: "",
    inline: "",
    module: "",
    operand: Operand::Script,
};

const NODE: Runner = Runner {
    names: "node nodejs",
    flags: "--enable-source-maps --no-warnings --no-deprecation --trace-* --inspect --inspect=* \
            --inspect-brk --inspect-brk=* --watch --expose-gc --use-system-ca --use-openssl-ca \
            --use-env-proxy --experimental-strip-types --experimental-transform-types \
            --experimental-vm-modules --experimental-sqlite --no-experimental-* \
            --max-old-space-size=* --max_old_space_size=* --max-semi-space-size=* --stack-size=* \
            --stack-trace-limit=*",
    settings: "--disable-warning --dns-result-order --env-file --env-file-if-exists --title \
               --inspect-port --max-http-header-size --redirect-warnings --unhandled-rejections",
    loads: "-r --require --import --loader --experimental-loader -C --conditions --input-type",
    inline: "-e --eval -p --print",
    ..PLAIN
};

pub(super) const RUNNERS: &[Runner] = &[
    NODE,
    Runner { names: "tsx ts-node", operand: Operand::ScriptOrRun, ..NODE },
    Runner {
        names: "bun deno",
        flags: "-A --allow-* --deny-* -q --quiet --silent --watch --hot --smol --no-check \
                --no-prompt --unstable-* --env-file=*",
        loads: "--cwd --config --import-map --preload",
        operand: Operand::ScriptOrRun,
        ..PLAIN
    },
    Runner {
        names: "python pypy",
        clusters: true,
        flags: "-b -B -d -E -i -I -O -P -q -R -s -S -u -v",
        settings: "-W -X --check-hash-based-pycs",
        inline: "-c",
        module: "-m",
        ..PLAIN
    },
    Runner {
        names: "sh ash bash dash ksh zsh",
        clusters: true,
        flags: "-a -C -e -f -l -u -v -x --login --noprofile --norc --posix",
        settings: "-o -O",
        operand: Operand::ShellScript,
        ..PLAIN
    },
    Runner {
        names: "java",
        flags: "-jar -server -ea -da -verbose* -Xm* -Xss* -Xlog* -Xshare* -XX:* -D* --enable-preview",
        settings: "--add-opens --add-exports --enable-native-access",
        loads: "-cp -classpath --class-path -p --module-path --add-modules -Dloader.* \
                -Djava.class.path",
        module: "-m --module",
        ..PLAIN
    },
    Runner { names: "ruby perl", flags: "-w -W -W0 -W1 -W2 --yjit", loads: "-I -r -C", ..PLAIN },
    Runner { names: "php", flags: "-f -n -q", loads: "-c -d", ..PLAIN },
    Runner {
        names: "uv",
        clusters: true,
        flags: "-q --quiet -v --verbose -n --no-cache --frozen --locked --no-sync --offline \
                --no-progress --native-tls --no-dev --no-env-file -s --script",
        settings: "--color --cache-dir --env-file --link-mode -p --python",
        loads: "--directory --project --package -w --with --with-editable --with-requirements \
                --extra --group",
        module: "-m --module",
        operand: Operand::RunCommand,
        ..PLAIN
    },
    Runner {
        names: "env",
        clusters: true,
        flags: "-i --ignore-environment -v --debug",
        settings: "-u --unset",
        loads: "-C --chdir",
        operand: Operand::Command,
        ..PLAIN
    },
];

/// Programs and Python modules that also run what their arguments name, in ways not followed here.
pub(super) const OTHER_RUNNERS: &str = "\
    asdf awk bb bundle bunx busybox cProfile cabal cargo chrt clj clojure composer conda corepack \
    coverage cross-env dart debugpy direnv dnx doas docker doppler dotenv dotenvx dotnet elixir erl \
    escript fish flask flock gleam go gradle gradlew groovy gunicorn hatch hypercorn ionice jbang \
    julia just kotlin lein lua luajit make mamba mcp-proxy micromamba mise mix mono mvn mvnw nice nix \
    nix-shell nodemon nohup npm npx op pdb pdm pipenv pipx pixi pnpm pnpx podman poetry pwsh pyenv R \
    racket rake Rscript runpy rye scala setsid stack stdbuf strace sudo supergateway swift task \
    taskset tclsh time timeout tini uvicorn uvx volta wasmer wasmtime xargs xvfb-run yarn zig";

/// How the names of files of code end.
pub(super) const EXTENSIONS: &str =
    "cjs cts dll exs jar jl js lua mjs mts php pl ps1 py pyz R rb sh ts tsx wasm";

/// The variables that say where code is found.
pub(super) const CODE_VARIABLES: &str = "\
    BASH_ENV CLASSPATH JAVA_TOOL_OPTIONS LD_* NODE_OPTIONS NODE_PATH PATH PERL5* PYTHONHOME \
    PYTHONPATH RUBYLIB RUBYOPT UV_PROJECT* UV_WORKING_DIR* VIRTUAL_ENV";

/// Whether `word` is in one of the lists above.
pub(super) fn is_listed(list: &str, word: &str) -> bool {
    let fits = |entry: &str| entry.strip_suffix('*').map_or(entry == word, |s| word.starts_with(s));
    list.split(' ').any(|entry| !entry.is_empty() && fits(entry))
}
