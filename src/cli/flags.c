/* The table of options as flags: parsing them, listing them in the help, and naming them in messages. */
#include <getopt.h>
#include <string.h>

#include "base/words.h"
#include "cli/cli.h"

enum { FIRST_OPTION_CODE = 256, HELP_COLUMN = 28, HELP_WIDTH = 100 };

/* Without its leading hyphens. */
typedef struct {
    char text[48];
} flag_name;

static flag_name flag_of(const unflip_option *option) {
    flag_name flag;
    snprintf(flag.text, sizeof flag.text, "%s", option->flag ? option->flag : option->name);
    for (char *at = flag.text; (at = strchr(at, '_'));)
        *at = '-';
    return flag;
}

static bool takes(const uf_command *command, const unflip_option *option) {
    const size_t length = strlen(command->name);
    for (const char *at = option->commands; at && (at = strstr(at, command->name)); at += length)
        if ((at == option->commands || at[-1] == ' ') && (!at[length] || at[length] == ' '))
            return true;
    return false;
}

static void print_option(FILE *file, const unflip_option *option) {
    int column = fprintf(file, "  --%s %s", flag_of(option).text, option->value ? option->value : "");
    for (const char *word = option->help; *word; word += strspn(word, " ")) {
        const int length = (int)strcspn(word, " ");
        if (column + 1 + length > HELP_WIDTH) {
            fputc('\n', file);
            column = 0;
        }
        column += fprintf(file, "%*s%.*s", UF_MAX(HELP_COLUMN - column, 1), "", length, word);
        word += length;
    }
    fputc('\n', file);
}

void uf_print_flags(FILE *file, const uf_command *command) {
    const char *group = "";
    const unflip_option *option;
    for (size_t i = 0; (option = unflip_option_at(i)); i++) {
        if (!takes(command, option))
            continue;
        if (strcmp(group, option->group) != 0)
            fprintf(file, "\n%s:\n", group = option->group);
        print_option(file, option);
    }
}

static bool refuse_flag(const uf_command *command, const struct option *known, const char *word,
                        unflip_error *err) {
    char name[64];
    word += strspn(word, "-");
    snprintf(name, sizeof name, "%.*s", (int)strcspn(word, "="), word);
    uf_nearest nearest = {.word = name};
    const char *completed = NULL; /* getopt refuses an abbreviation that fits several flags */
    for (; known->name; known++) {
        uf_nearest_offer(&nearest, known->name);
        if (*name && !strncmp(known->name, name, strlen(name)))
            completed = known->name;
    }
    return uf_fail(err, UNFLIP_ERROR_USAGE, "%s has no option --%s; did you mean --%s?", command->name, name,
                   completed ? completed : nearest.best);
}

/* `output_code` is the code that -o stands for, or 0 if the command writes no file. */
static bool read_flags(const struct option *known, int output_code, int argc, char **argv, uf_args *args,
                       unflip_error *err) {
    for (int code; (code = getopt_long(argc, argv, output_code ? ":ho:" : ":h", known, NULL)) != -1;) {
        if (code == '?')
            return refuse_flag(args->command, known, argv[optind - 1], err);
        if (code == ':')
            return uf_fail(err, UNFLIP_ERROR_USAGE, "%s needs a value", argv[optind - 1]);
        if (code == 'o')
            code = output_code;
        if (code == 'h')
            args->options.help = true;
        else if (!uf_option_set(&args->options, &UF_OPTIONS[code - FIRST_OPTION_CODE], optarg, err))
            return false;
    }
    args->operands = argv + optind;
    args->operand_count = (size_t)(argc - optind);
    return true;
}

bool uf_parse_flags(int argc, char **argv, uf_args *args, unflip_error *err) {
    struct option *known = UF_NEW(struct option, UF_OPTION_COUNT + 1, err);
    flag_name *flags = known ? UF_NEW(flag_name, UF_OPTION_COUNT, err) : NULL;
    int output_code = 0;
    for (size_t i = 0, count = 0; flags && i < UF_OPTION_COUNT; i++) {
        const unflip_option *option = unflip_option_at(i);
        if (!takes(args->command, option))
            continue;
        flags[i] = flag_of(option);
        known[count++] = (struct option){.name = flags[i].text,
                                         .has_arg = option->type != UNFLIP_OPTION_SWITCH,
                                         .val = FIRST_OPTION_CODE + (int)i};
        if (!strcmp(flags[i].text, "output"))
            output_code = FIRST_OPTION_CODE + (int)i;
    }
    const bool ok = flags && read_flags(known, output_code, argc, argv, args, err);
    free(flags);
    free(known);
    return ok;
}

static bool is_word(const char *text, size_t length, const char *word) {
    return strlen(word) == length && !strncmp(text, word, length);
}

/* The option that a message means by a name or a field. Where two share a field, as --protect and --method
 * do, it is the one that this command takes. */
static const unflip_option *option_named(const uf_command *command, const char *name, size_t length) {
    const unflip_option *option, *found = NULL;
    for (size_t i = 0; (option = unflip_option_at(i)); i++) {
        const char *dot = strrchr(option->field, '.');
        if (option->commands &&
            (is_word(name, length, option->name) || (dot && is_word(name, length, dot + 1))) &&
            (!found || takes(command, option)))
            found = option;
    }
    return found;
}

/* Whether this place in the message lies in a copy of an argument, such as a file's name. */
static bool is_in_argument(const char *message, const char *place, int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        const char *equals = strncmp(argv[i], "--", 2) ? NULL : strchr(argv[i], '=');
        const char *word = equals ? equals + 1 : argv[i];
        for (const char *at = message; *word && (at = strstr(at, word)) && at <= place; at++)
            if (place < at + strlen(word))
                return true;
    }
    return false;
}

void uf_name_flags(const uf_command *command, int argc, char **argv, unflip_error *err) {
    const unflip_error given = *err;
    bool quoted = false;
    size_t used = 0;
    for (const char *at = given.message; *at && used < sizeof err->message; at++) {
        const bool users = is_in_argument(given.message, at, argc, argv);
        quoted ^= *at == '"' && !users;
        const char *end = *at == '`' && !quoted && !users ? strchr(at + 1, '`') : NULL;
        const unflip_option *option = end ? option_named(command, at + 1, (size_t)(end - at - 1)) : NULL;
        char *to = err->message + used;
        const size_t room = sizeof err->message - used;
        used += (size_t)(option ? snprintf(to, room, "--%s", flag_of(option).text)
                                : snprintf(to, room, "%c", *at));
        at = option ? end : at;
    }
}
