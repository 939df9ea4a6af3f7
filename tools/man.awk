# Writes the man page from what the command says of itself: awk -v program=build/unflip -f tools/man.awk

function ask(arguments, lines,    command, count) {
    command = "\"" program "\" " arguments
    for (count = 0; (command | getline lines[count + 1]) > 0;)
        count++
    if (close(command) || !count)
        exit 1
    return count
}

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    gsub(/'/, "\\(aq", text)
    gsub(/`/, "\\(ga", text)
    return "\\&" text
}

# A line of a command's description: prose, or an example if it is indented.
function describe(line,    example) {
    example = line ~ /^  /
    if (example != in_example)
        print example ? ".EX" : ".EE"
    in_example = example
    print line == "" ? ".PP" : roff(line)
}

# Commands share most options, so each is listed once, with the commands that take it.
function note_options(name, lines, first, count,    i, entry) {
    for (i = first; i <= count; i++) {
        if (lines[i] !~ /^  --/) # a group's heading, or the blank line before it
            continue
        match(lines[i], /--[^ ]+( [^ ]+)?/)
        entry = ".TP\n.B " roff(substr(lines[i], RSTART, RLENGTH)) "\n" option_help(substr(lines[i], RSTART + RLENGTH))
        while (i < count && lines[i + 1] ~ /^   /)
            entry = entry "\n" option_help(lines[++i])
        if (!(entry in takers))
            options[++option_count] = entry
        takers[entry] = takers[entry] (taker_count[entry]++ ? ", " : "") name
    }
}

function option_help(text) {
    sub(/^ +/, "", text)
    return roff(text)
}

function describe_command(name,    lines, count, i) {
    count = ask(name " --help", lines)
    print ".SS " roff(substr(lines[1], length("usage: ") + 1))
    print roff(toupper(substr(summaries[name], 1, 1)) substr(summaries[name], 2) ".")
    for (i = 3; i < count && lines[i + 1] !~ /^[a-z ]+:$/; i++)
        describe(lines[i])
    if (in_example)
        print ".EE"
    in_example = 0
    note_options(name, lines, i + 2, count)
}

BEGIN {
    ask("--version", version)
    count = ask("--help", help)
    print ".TH UNFLIP 1 \"\" \"" version[1] "\"\n.ad l\n.nh\n.SH NAME\nunflip \\- " substr(help[1], length("unflip ") + 1)
    print ".SH SYNOPSIS\n.B " roff(substr(help[3], length("usage: ") + 1)) "\n.SH DESCRIPTION"
    for (i = 4; i <= count; i++)
        if (help[i] ~ /^  [a-z]/) {
            split(help[i], words, " ")
            commands[++command_count] = words[1]
            sub(/^ +[^ ]+ +/, "", help[i])
            summaries[words[1]] = help[i]
        } else if (help[i] != "")
            print roff(help[i])
    print ".SH COMMANDS"
    for (i = 1; i <= command_count; i++)
        describe_command(commands[i])
    print ".SH OPTIONS"
    for (i = 1; i <= option_count; i++) {
        print options[i]
        if (taker_count[options[i]] < command_count)
            print ".br\n.I [" takers[options[i]] "]"
    }
}
