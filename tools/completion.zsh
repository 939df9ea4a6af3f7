#compdef unflip
# Zsh completion for unflip. It reads commands and options off --help, and leaves the rest to file names.
local -a choices
if (( CURRENT == 2 )); then
    choices=(${(f)"$(${~words[1]} --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
    _describe command choices
elif [[ $PREFIX == -* ]]; then
    choices=(${(f)"$(${~words[1]} $words[2] --help 2>/dev/null | sed -nE 's/^  (--[^ ]+)( [^ ]+)? +/\1:/p')"})
    _describe option choices
else
    _files
fi
