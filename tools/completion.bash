# Bash completion for unflip. It reads commands and options off --help, and leaves the rest to file names.
_unflip() {
    local program=${1/#\~/$HOME} word=$2 choices
    if ((COMP_CWORD == 1)); then
        choices="$("$program" --help | awk '/^  [a-z]/ { print $1 }') --help --version"
    elif [[ $word == -* ]]; then
        choices=$("$program" "${COMP_WORDS[1]}" --help 2>/dev/null | awk '/^  --/ { print $1 }')
    fi
    mapfile -t COMPREPLY < <(compgen -W "${choices-}" -- "$word")
}
complete -o default -F _unflip unflip
