/* A canvas that makes a PDF file of one page, with libharu. That keeps its first error, which is read at the
 * end. */
#include <hpdf.h>
#include <unistd.h>
#include <utf8proc.h>

#include "base/memory.h"
#include "report/charts/canvas.h"

static const double POINTS_A_PIXEL = 0.75, LONGEST_PAGE = 14400;

typedef struct {
    uf_canvas canvas;
    HPDF_Doc document;
    HPDF_Page page;
    HPDF_Font regular, bold; /* the same, where one is embedded */
    const char *embedded;    /* that font's name, or NULL */
    double x, y;             /* where the path has come to */
    bool has_path;
    HPDF_STATUS error;
    uf_phrase unwritable; /* a text with a character that Helvetica lacks */
} pdf_canvas;

static void note_error(HPDF_STATUS error, HPDF_STATUS detail, void *context) {
    (void)detail;
    pdf_canvas *pdf = context;
    pdf->error = pdf->error ? pdf->error : error;
}

static void begin_shift(uf_canvas *canvas, double x, double y) {
    const pdf_canvas *pdf = (pdf_canvas *)canvas;
    HPDF_Page_GSave(pdf->page);
    HPDF_Page_Concat(pdf->page, 1, 0, 0, 1, (float)round(x), (float)round(y));
}

static void end_shift(uf_canvas *canvas) {
    HPDF_Page_GRestore(((pdf_canvas *)canvas)->page);
}

/* The page is the first picture's size. In PDF, y grows upwards. */
static void begin_picture(uf_canvas *canvas, uf_box box, const char *description) {
    (void)description;
    pdf_canvas *pdf = (pdf_canvas *)canvas;
    if (!pdf->page && (pdf->page = HPDF_AddPage(pdf->document))) {
        const float scale = (float)fmin(POINTS_A_PIXEL, (LONGEST_PAGE - 1) / fmax(box.width, box.height));
        HPDF_Page_SetWidth(pdf->page, scale * (float)box.width);
        HPDF_Page_SetHeight(pdf->page, scale * (float)box.height);
        HPDF_Page_Concat(pdf->page, scale, 0, 0, -scale, 0, scale * (float)box.height);
    }
    begin_shift(canvas, box.x, box.y);
}

static void set_colour(HPDF_Page page, HPDF_STATUS (*set)(HPDF_Page, HPDF_REAL, HPDF_REAL, HPDF_REAL),
                       const char *colour) {
    double rgb[3];
    uf_read_colour(colour, rgb);
    set(page, (float)rgb[0], (float)rgb[1], (float)rgb[2]);
}

static void put_rect(uf_canvas *canvas, uf_box box, const char *colour) {
    HPDF_Page page = ((pdf_canvas *)canvas)->page;
    set_colour(page, HPDF_Page_SetRGBFill, colour);
    HPDF_Page_Rectangle(page, (float)box.x, (float)box.y, (float)box.width, (float)box.height);
    HPDF_Page_Fill(page);
}

/* Texts */

/* Windows-1252, in which PDF's own fonts are written: Latin-1 and some punctuation. 0 for anything else. */
static char western_code(utf8proc_int32_t code) {
    static const struct {
        utf8proc_int32_t code;
        unsigned char byte;
    } punctuation[] = {{0x2026, 0x85}, {0x2018, 0x91}, {0x2019, 0x92}, {0x201C, 0x93}, {0x201D, 0x94},
                       {0x2022, 0x95}, {0x2013, 0x96}, {0x2212, 0x96}, {0x2014, 0x97}, {0x03BC, 0xB5}};
    for (size_t i = 0; i < UF_COUNT(punctuation); i++)
        if (punctuation[i].code == code)
            return (char)punctuation[i].byte;
    return (char)(code > 0 && code <= 0xFF ? code : 0);
}

/* False if some character has no such code. */
static bool write_western(const char *text, uf_phrase *bytes) {
    char *next = bytes->text;
    for (utf8proc_ssize_t length; *text; text += UF_MAX(length, 1), next++) {
        utf8proc_int32_t code;
        length = utf8proc_iterate((const utf8proc_uint8_t *)text, -1, &code);
        if (!(*next = western_code(length > 0 ? code : '?')))
            return false;
    }
    *next = '\0';
    return true;
}

/* Unicode is only for the texts that need it, since readers warn of the table that libharu 2.3 writes for it.
 */
static HPDF_Font choose_font(pdf_canvas *pdf, const uf_set_text *t, uf_phrase *bytes) {
    const uf_phrase shown = uf_shown(t->text);
    const bool western = write_western(shown.text, bytes);
    if (!western && pdf->embedded) {
        *bytes = shown;
        return HPDF_GetFont(pdf->document, pdf->embedded, "UTF-8");
    }
    if (!western)
        pdf->unwritable = shown;
    return t->bold ? pdf->bold : pdf->regular;
}

/* A font that is wider than Helvetica is narrowed to the room that the layout gave the text. An embedded font
 * has no bold, and is outlined for that. */
static void put_text(uf_canvas *canvas, const uf_set_text *t) {
    pdf_canvas *pdf = (pdf_canvas *)canvas;
    HPDF_Page page = pdf->page;
    uf_phrase text;
    HPDF_Font font = choose_font(pdf, t, &text);
    HPDF_Page_GSave(page);
    set_colour(page, HPDF_Page_SetRGBFill, t->colour);
    if (pdf->embedded && t->bold) {
        set_colour(page, HPDF_Page_SetRGBStroke, t->colour);
        HPDF_Page_SetLineWidth(page, 0.4F);
        HPDF_Page_SetTextRenderingMode(page, HPDF_FILL_THEN_STROKE);
    }
    HPDF_Page_BeginText(page);
    HPDF_Page_SetFontAndSize(page, font, (float)t->size);
    const double width = HPDF_Page_TextWidth(page, text.text), squeeze = fmin(1, t->width / width),
                 cosine = cos(t->degrees * M_PI / 180), sine = sin(t->degrees * M_PI / 180),
                 start = -t->anchor * width * squeeze;
    HPDF_Page_SetTextMatrix(page, (float)(squeeze * cosine), (float)(squeeze * sine), (float)sine,
                            (float)-cosine, (float)(t->x + start * cosine - t->baseline * sine),
                            (float)(t->y + start * sine + t->baseline * cosine));
    HPDF_Page_ShowText(page, text.text);
    HPDF_Page_EndText(page);
    HPDF_Page_GRestore(page);
}

/* Paths */

static void set_dashes(HPDF_Page page, const char *dashes) {
    /* The type of the lengths changed with libharu 2.4. */
    __typeof__(HPDF_Page_GetDash(page).ptn[0]) lengths[8];
    HPDF_UINT count = 0;
    for (char *end; *dashes && count < UF_COUNT(lengths); dashes = end)
        lengths[count++] = (uint8_t)strtoul(dashes, &end, 10);
    HPDF_Page_SetDash(page, lengths, count, 0);
}

static void begin_path(uf_canvas *canvas, uf_paint paint) {
    pdf_canvas *pdf = (pdf_canvas *)canvas;
    pdf->has_path = false;
    HPDF_Page_GSave(pdf->page);
    if (paint.fill)
        set_colour(pdf->page, HPDF_Page_SetRGBFill, paint.fill);
    if (paint.stroke)
        set_colour(pdf->page, HPDF_Page_SetRGBStroke, paint.stroke);
    if (paint.width > 0)
        HPDF_Page_SetLineWidth(pdf->page, (float)paint.width);
    if (paint.dashes)
        set_dashes(pdf->page, paint.dashes);
}

/* Small letters count from where the path has come to. */
static void take_step(pdf_canvas *pdf, char letter, const float *n) {
    const bool relative = letter >= 'a';
    const float x = relative ? (float)pdf->x : 0, y = relative ? (float)pdf->y : 0;
    const int last = letter == 'c' ? 4 : 0;
    if (!strchr("Vv", letter))
        pdf->x = x + n[last];
    if (!strchr("Hh", letter))
        pdf->y = y + n[strchr("Vv", letter) ? 0 : last + 1];
    if (letter == 'c')
        HPDF_Page_CurveTo(pdf->page, x + n[0], y + n[1], x + n[2], y + n[3], (float)pdf->x, (float)pdf->y);
    else
        (strchr("Mm", letter) ? HPDF_Page_MoveTo : HPDF_Page_LineTo)(pdf->page, (float)pdf->x, (float)pdf->y);
    pdf->has_path = true;
}

static void add_to_path(uf_canvas *canvas, const char *steps) {
    pdf_canvas *pdf = (pdf_canvas *)canvas;
    while (*steps) {
        const char letter = *steps++;
        float numbers[6] = {0};
        for (size_t i = 0; i < UF_COUNT(numbers); i++) {
            char *end;
            numbers[i] = strtof(steps, &end);
            steps = end;
        }
        if (letter == 'z')
            HPDF_Page_ClosePath(pdf->page);
        else
            take_step(pdf, letter, numbers);
    }
}

static void end_path(uf_canvas *canvas, uf_paint paint) {
    const pdf_canvas *pdf = (pdf_canvas *)canvas;
    if (pdf->has_path)
        (!paint.fill ? HPDF_Page_Stroke : paint.stroke ? HPDF_Page_FillStroke : HPDF_Page_Fill)(pdf->page);
    HPDF_Page_GRestore(pdf->page);
}

/* The file */

static bool is_whole(const pdf_canvas *pdf, unflip_error *err) {
    if (!pdf->document || pdf->error == HPDF_FAILD_TO_ALLOC_MEM)
        return uf_fail_memory(err);
    if (*pdf->unwritable.text)
        return uf_fail(
            err, UNFLIP_ERROR_UNSUPPORTED,
            "PDF's own Helvetica lacks a character of \"%s\"; give `font` a TrueType file that has it",
            pdf->unwritable.text);
    return !pdf->error || uf_fail(err, UNFLIP_ERROR_FORMAT, "libharu failed with error 0x%04lX", pdf->error);
}

static bool choose_fonts(pdf_canvas *pdf, const char *font, unflip_error *err) {
    if (!font) {
        pdf->regular = HPDF_GetFont(pdf->document, "Helvetica", "WinAnsiEncoding");
        pdf->bold = HPDF_GetFont(pdf->document, "Helvetica-Bold", "WinAnsiEncoding");
        return is_whole(pdf, err);
    }
    if (access(font, R_OK))
        return uf_fail_errno(err, font);
    HPDF_UseUTFEncodings(pdf->document);
    pdf->embedded = HPDF_LoadTTFontFromFile(pdf->document, font, HPDF_TRUE);
    pdf->regular = pdf->bold =
        pdf->embedded ? HPDF_GetFont(pdf->document, pdf->embedded, "WinAnsiEncoding") : NULL;
    return is_whole(pdf, err) || uf_fail_at(err, "%s: not a TrueType font that may be embedded", font);
}

static bool copy_out(pdf_canvas *pdf, FILE *file, unflip_error *err) {
    HPDF_SaveToStream(pdf->document);
    HPDF_UINT32 size = pdf->error ? 0 : HPDF_GetStreamSize(pdf->document);
    HPDF_BYTE *bytes = is_whole(pdf, err) ? UF_NEW(HPDF_BYTE, size, err) : NULL;
    if (!bytes)
        return false;
    HPDF_ReadFromStream(pdf->document, bytes, &size);
    fwrite(bytes, 1, size, file);
    free(bytes);
    return true;
}

bool uf_write_pdf(FILE *file, const char *font, void (*draw)(uf_canvas *, const void *), const void *context,
                  unflip_error *err) {
    pdf_canvas pdf = {.canvas = {.begin_picture = begin_picture,
                                 .end_picture = end_shift,
                                 .begin_shift = begin_shift,
                                 .end_shift = end_shift,
                                 .rect = put_rect,
                                 .text = put_text,
                                 .begin_path = begin_path,
                                 .add_to_path = add_to_path,
                                 .end_path = end_path}};
    pdf.document = HPDF_New(note_error, &pdf);
    bool ok = is_whole(&pdf, err) && choose_fonts(&pdf, font, err);
    if (ok) {
        HPDF_SetCompressionMode(pdf.document, HPDF_COMP_ALL);
        draw(&pdf.canvas, context);
    }
    ok = ok && is_whole(&pdf, err) && copy_out(&pdf, file, err);
    HPDF_Free(pdf.document);
    return ok;
}
