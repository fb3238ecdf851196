"""PROTOTYPE"""
import numpy as np
from .._input.sampling import join, resample
from .context import MIN_CONTEXT_RADIUS, count_context_inputs
from .pixel_term import count_pixel_inputs
from .network import Network
from .rule import ContextRule
f4=np.float32
CFG=dict(H=8,G=16,steps=300,B=256,lr=.02,expo=.2,cast=.03,con=.3,sat=.2,shad=.1,drop=.3,wd=.005,wp=.002,pw=.75,q=.3,fd=.4,N=8192,cw=0,lda=0,mix=0,mixmax=.5,pn=0,zero=(),hard=0,clean=0,wh=None,stroke={},jb=.1,sym=0,self=0)
def learn_rule(labelled, unknown, encoder, radius, adapts_light, rng):
    c=CFG|CFG['stroke'] if unknown is not None else CFG
    K=len(labelled); P=encoder.space.n_channels; NC=encoder.space.n_colors
    npx=count_pixel_inputs(radius,P); has=radius>=MIN_CONTEXT_RADIUS
    nc,ne,nt=count_context_inputs(radius,P) if has else (0,0,0)
    per=max(c['N']//K,64); n=per*K
    X=np.hstack([s.features[:,resample(s.weights[:,0],per,rng),0] for s in labelled]); y=np.repeat(np.arange(K),per)
    counts=np.array([s.weights.sum() for s in labelled])
    o=rng.permutation(n); X=X[:,o]; y=y[o]; Y=np.eye(K,dtype=f4)[:,y]
    U=None if unknown is None else unknown.features[:,:,0]
    F=len(X); r=np.arange(F); plane=r%P; isabs=(r<P)|((r>=npx)&(r<npx+P)&has); isd=(r<npx+nc)&~isabs; ise=(r>=npx+nc)&(r<npx+nc+ne)
    A=X if U is None else np.hstack([X,U])
    varies=A.std(1)>1e-5*np.abs(A).mean(1)+1e-6*encoder.is_logarithmic
    X0=X.copy()
    if c['mix'] and has:
        lam=f4(rng.uniform(0,c['mixmax'],n)*(rng.random(n)<c['mix'])); Z=np.roll(X,1,1); Z[2*P:npx]+=np.tile(Z[:P]-X[:P],(2,1)); X[2*P:]+=lam*(Z[2*P:]-X[2*P:])
    if adapts_light:
        mu=X[:NC]@Y.T/per; within=(X[0]-mu[0,y]).std()
        sd=np.array([c['expo']]+[c['cast']*1.3]*(NC-1))
        dist=np.linalg.norm((mu[:,:,None]-mu[:,None])/sd[:,None,None],axis=0)[np.triu_indices(K,1)].min()
        s=min(1,dist/4+within/c['jb'])*f4(rng.random(n)>=c['clean'])
        g=rng.standard_normal((NC+2,n),dtype=f4)*f4(s)
        sh=np.zeros((P,n),f4); sh[:NC]=g[:NC]*sd[:,None]
        if NC==3 and varies[1]:
            z=(rng.random(n)<c['shad'])*s*rng.uniform(.4,1.2,n); sh[:3]-=np.outer([.8,.1,.22],z)
        con=g[-1]*f4(c['con']); sat=np.exp(g[-2]*f4(c['sat']))
        X[(r<npx+nc)&(plane>0)&(plane<NC)]*=sat; X[isd]*=np.exp(con); X[ise]+=con; X[isabs]+=sh[plane[isabs]]
    A=X if U is None else np.hstack([X,U])
    mean=A.mean(1); mean[P:npx]=0; sc=np.where(varies,1/np.maximum(A.std(1),1e-30),0).astype(f4)
    for a,b in c['zero']: sc[a:b]=0
    S=(X-mean[:,None])*sc[:,None]
    S[npx:]+=f4(c['fd'])*rng.standard_normal((F-npx,n),dtype=f4)*(sc[npx:,None]>0)
    if c['pn']: S[P:npx]+=f4(c['pn'])*rng.standard_normal((npx-P,n),dtype=f4)*(sc[P:npx,None]>0)
    one=np.ones((1,n),f4); T=np.vstack([one,S[:npx],one,S[npx:]]); keep=rng.random(n)>=c['drop']
    T[1+(P if c['sym'] else npx):]*=keep
    H,G=c['H'],c['G']*has; I=len(T); n1=(H+G)*I
    th=np.zeros(n1+K*(I+H+G),f4); un=lambda f:(f[:n1].reshape(H+G,I),f[n1:].reshape(K,-1))
    gr,m,v,dec,mask,prior=(th.copy() for _ in range(6)); W1,W2=un(th); G1,G2=un(gr); D1,D2=un(dec); M1,M2=un(mask)
    M2[:]=1; M1[:H,:1+npx]=1; M1[H:,1+npx:]=1
    used=np.r_[True,sc[:npx]>0,True,sc[npx:]>0]; M1*=used
    W1[:]=rng.standard_normal(W1.shape)*M1/np.sqrt(M1.sum(1,keepdims=True))
    dec[:]=c['wd']; D1[:H]=D2[:,:1+npx]=D2[:,I:I+H]=c['wp']; D1[:,[0,1+npx]]=D2[:,[0,1+npx]]=0
    if c['lda']:
        mu=S[:P]@Y.T/per; R=S[:P]-mu[:,y]; sl=np.linalg.solve(R@R.T/n+np.eye(P)*.05**2,mu)*c['lda']
        un(prior)[1][:,1:1+P]=sl.T; un(prior)[1][:,0]=-(sl*mu).sum(0)/2; th+=prior
    def shares(cn): p=np.maximum(cn/cn.sum(),.01)**c['pw']; return p/p.sum()
    B=c['B']; w=f4(shares(counts)*K)[y] if c['cw'] and U is None else np.ones(n,f4); w=w/B
    act=np.empty((I+H+G,B),f4); nb=n//B
    for t in range(c['steps']):
        s=slice(t%nb*B,t%nb*B+B); act[:I]=T[:,s]; h=act[I:]; np.maximum(W1@act[:I],0,out=h)
        z=W2@act; e=np.exp(np.maximum(z-z.max(0),-30)); e/=e.sum(0); pt=(e*Y[:,s]).sum(0); E=(e-Y[:,s])*(w[s]*pt**f4(c['q']))
        G2[:]=E@act.T; G1[:]=((W2[:,I:].T@E)*(h>0))@act[:I].T
        gr*=mask; gr+=dec*(th-prior); m+=f4(.1)*(gr-m); v+=f4(.01)*(gr*gr-v)
        th-=f4(c['lr']*min(1,2*(1-t/c['steps']))*(1-.99**(t+1))**.5/(1-.9**(t+1)))*m/(np.sqrt(v)+f4(1e-8))
    def mk(units,cols,rows):
        hid=W1[units,cols].copy(); out=np.hstack([W2[:,cols],W2[:,I:][:,units]]); k=hid.shape[1]
        for L in hid,out: L[:,1:k]*=sc[rows]; L[:,0]-=L[:,1:k]@mean[rows]
        return Network(hid,out)
    pn=mk(slice(0,H),slice(0,1+npx),slice(0,npx)); cn=mk(slice(H,None),slice(1+npx,I),slice(npx,None)) if has else None
    if U is not None:
        z=pn.apply(U[:npx])+(cn.apply(U[npx:]) if has else 0); L=np.exp(z-z.max(0)); uw=unknown.weights[:,0]; k=np.ones(K)
        for _ in range(20): k=k*(L@(uw/(k@L)))
        counts=counts+k
    if not (c['cw'] and U is None): pn.output[:,0]+=np.log(shares(counts))
    return ContextRule(encoder,radius,pn,cn)
