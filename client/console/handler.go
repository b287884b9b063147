package console

import (
	"context"
	"embed"
	"errors"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/waqargo/waqar-go/client"
	"github.com/waqargo/waqar-go/internal/admin"
)

// maxFormBytes allows for the percent-encoding of the largest correction.
const maxFormBytes = 8 << 20

//go:embed assets templates
var files embed.FS

// route is a page of one school, with the permissions that it needs besides [View].
type route struct {
	serve       func(*request) error
	permissions []Permission
}

// routes is keyed by method and last path segment. Every page is a sibling of the others and every
// URL is relative, so the handler need not know where it is mounted.
var routes = map[string]route{
	"GET ":         {serve: (*request).showSchool},
	"GET writes":   {serve: (*request).showList},
	"POST find":    {serve: (*request).findWrite},
	"GET write":    {serve: (*request).showWrite},
	"GET data":     {(*request).showData, []Permission{ViewBodies}},
	"GET confirm":  {(*request).confirmDecision, []Permission{Act}},
	"POST confirm": {(*request).confirmDecision, []Permission{Act}},
	"POST decide":  {(*request).applyDecision, []Permission{Act}},
	"GET bulk":     {(*request).confirmBulk, []Permission{Act}},
	"POST bulk":    {(*request).applyBulk, []Permission{Act}},
	"GET correct":  {(*request).showCorrection, []Permission{Act, ViewBodies}},
	"POST correct": {(*request).applyCorrection, []Permission{Act, ViewBodies}},
}

type handler struct {
	Config
	source        Source
	templates     map[string]*template.Template // by language code
	signInMessage string
	crossOrigin   http.CrossOriginProtection
}

// request is the state of one HTTP request.
type request struct {
	handler *handler
	ctx     context.Context
	w       http.ResponseWriter
	r       *http.Request
	locale  locale
	user    User

	// These are set once the user is known to have View in the school.
	school string
	target *admin.Target
	status client.Status
}

// pageError is an expected failure. Its page shows the message with this key.
type pageError struct {
	status int
	key    string
}

func (e pageError) Error() string { return e.key }

var (
	errBadRequest  = pageError{http.StatusBadRequest, "error.bad_request"}
	errForbidden   = pageError{http.StatusForbidden, "error.forbidden"}
	errCrossOrigin = pageError{http.StatusForbidden, "error.cross_origin"}
	errNotFound    = pageError{http.StatusNotFound, "error.not_found"}
	errStale       = pageError{http.StatusConflict, "error.stale"}
	errUnavailable = pageError{http.StatusServiceUnavailable, "error.unavailable"}
)

func setSecurityHeaders(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	// With no-referrer a form would send "Origin: null", which fails the cross-origin check over plain HTTP.
	h.Set("Referrer-Policy", "same-origin")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSecurityHeaders(w.Header())
	_, name := path.Split(r.URL.Path)
	// Assets need no authorization, since the sign-in page uses them.
	if asset, err := fs.Stat(files, "assets/"+name); err == nil && !asset.IsDir() {
		http.ServeFileFS(w, r, files, "assets/"+name)
		return
	}
	q := &request{handler: h, ctx: r.Context(), w: w, r: r, locale: selectLocale(w, r, h.Location)}
	if err := q.serve(name); err != nil {
		q.showError(err)
	}
}

func (q *request) serve(name string) error {
	h, r := q.handler, q.r
	// StripPrefix leaves an empty path both for the mount path and for it without its final slash.
	if original, _, _ := strings.Cut(r.RequestURI, "?"); name == "" && original != "" && !strings.HasSuffix(original, "/") {
		return q.redirect("./" + path.Base(original) + "/")
	}
	if err := h.crossOrigin.Check(r); err != nil {
		return errCrossOrigin
	}
	if err := q.authorize(); err != nil {
		return err
	}
	route, found := routes[strings.Replace(r.Method, http.MethodHead, http.MethodGet, 1)+" "+name]
	if !found {
		return errNotFound
	}
	r.Body = http.MaxBytesReader(q.w, r.Body, maxFormBytes)
	if err := r.ParseForm(); err != nil {
		return errBadRequest
	}
	if q.hasManySchools() && name == "" && !r.URL.Query().Has("school") {
		return q.showSchools()
	}
	release, err := q.openSchool(r.URL.Query().Get("school"))
	if err != nil {
		return err
	}
	defer release()
	if !q.can(route.permissions...) {
		return errForbidden
	}
	return route.serve(q)
}

func (q *request) authorize() error {
	user, err := q.handler.Authorize(q.r)
	switch {
	case errors.Is(err, ErrNotSignedIn):
		return pageError{http.StatusUnauthorized, q.handler.signInMessage}
	case err != nil:
		// The application's text is omitted, since it may quote a credential.
		return errors.New("Config.Authorize failed")
	case user.Can == nil:
		return errForbidden
	case user.Name == "":
		return errors.New("Config.Authorize returned a User without a Name")
	}
	q.user = user
	return nil
}

func (q *request) hasManySchools() bool { return q.handler.source.ListSchools != nil }

// openSchool checks View before it looks for a school, so that a response does not reveal which labels exist.
func (q *request) openSchool(label string) (release func(), err error) {
	if q.hasManySchools() && !q.user.Can(label, View) {
		return nil, errForbidden
	}
	target, release, err := q.handler.source.Open(q.ctx, label)
	if err != nil {
		return nil, err
	}
	status, err := admin.GetStatus.Call(q.ctx, target, admin.Empty{})
	if err == nil && !q.hasManySchools() {
		label = status.School
		if !q.user.Can(label, View) {
			err = errForbidden
		}
	}
	if err != nil {
		release()
		return nil, err
	}
	q.school, q.target, q.status = label, target, status
	return release, nil
}

// can reports whether the user has all of these permissions in the request's school.
func (q *request) can(permissions ...Permission) bool {
	return !slices.ContainsFunc(permissions, func(p Permission) bool { return !q.user.Can(q.school, p) })
}

// buildURL returns the relative URL of a page of the request's school. parameters alternates names
// and values, and an empty value is omitted. No value may be a ref or come from a body.
func (q *request) buildURL(name string, parameters ...string) string {
	query := url.Values{}
	for pair := range slices.Chunk(parameters, 2) {
		if pair[1] != "" {
			query.Set(pair[0], pair[1])
		}
	}
	if q.hasManySchools() && q.target != nil {
		query.Set("school", q.school)
	}
	return (&url.URL{Path: "./" + name, RawQuery: query.Encode()}).String()
}

// redirect does not use http.Redirect, which resolves location against a path that StripPrefix has shortened.
func (q *request) redirect(location string) error {
	q.w.Header().Set("Location", location)
	q.w.WriteHeader(http.StatusSeeOther)
	return nil
}

func (q *request) showError(err error) {
	failure, isExpected := errors.AsType[pageError](err)
	switch {
	case isExpected:
	case errors.Is(err, client.ErrNoSuchRef), errors.Is(err, admin.ErrNoSuchSchool):
		failure = errNotFound
	case errors.Is(err, client.ErrInvalid):
		failure = errBadRequest
	case errors.Is(err, client.ErrWrongState):
		failure = errStale
	default:
		failure = errUnavailable
		q.logFailure(err)
	}
	err = render(q, page[string]{template: "error", status: failure.status, Title: q.locale.Text(failure.key), Data: failure.key + ".help"})
	if err != nil {
		q.logFailure(err)
		http.Error(q.w, http.StatusText(failure.status), failure.status)
	}
}

func (q *request) logFailure(err error) {
	if q.ctx.Err() == nil {
		// An SDK error redacts refs, which are quoted, when it is logged.
		q.handler.Logger.ErrorContext(q.ctx, "waqar console: request failed", "school", q.school, "error", client.NewError(err.Error()))
	}
}
